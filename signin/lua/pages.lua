-- Functions on pages, which column.go describes. Numbers are packed by arithmetic,
-- because miniredis has neither bit nor struct.
local PAGE_USERS = 32764 -- pageUsers in column.go
local FLAG, WORD, SUMMARY = 1, 4, 8 -- The bytes of an entry.

-- An entry is named by its first and its last byte. Those are text, so that each is formatted only once.
local function entryAt(offset, width)
  local first = width * (mapped and offset or offset % PAGE_USERS)
  return string.format('%.0f', first), string.format('%.0f', first + width - 1)
end

-- Returns an entry, and whether the page is long enough to hold it.
local function readEntry(page, first, last, width)
  local entry = call('GETRANGE', page, first, last)
  if #entry == width then return entry, true end
  return entry .. string.rep('\0', width - #entry), false
end

-- New memory takes the server a millisecond or two a megabyte. So once a run of a script has given
-- pages this much, it answers each further write with POSTPONED, and Go sends that one again.
local MAX_ALLOCATED, POSTPONED = 512 * 1024, false
local allocated = 0

-- fits is what readEntry said. Page 0 grows to the allocator's next size, and any other is made whole.
local function writeEntry(page, first, entry, fits)
  if not fits then
    local isPageZero = string.sub(page, -2) == ':0'
    local size = allocation(isPageZero and first + #entry or PAGE_USERS * #entry)
    growTo(page, size)
    allocated = allocated + size
  end
  call('SETRANGE', page, first, entry)
end

local function unpackWord(text, at)
  local a, b, c, d = string.byte(text, at, at + 3)
  return ((a * 256 + b) * 256 + c) * 256 + d
end

local function packWord(n)
  if n == 0 then return '\0\0\0\0' end
  return string.char((n - n % 16777216) / 16777216, (n - n % 65536) / 65536 % 256, (n - n % 256) / 256 % 256, n % 256)
end

local function readWord(page, first, last)
  local entry, fits = readEntry(page, first, last, WORD)
  return unpackWord(entry, 1), fits
end

local function writeWord(page, first, n, fits)
  writeEntry(page, first, packWord(n), fits)
end

-- A day of a calendar word is named by its bit's value: 1, 2, 4 and so on.
local function hasDay(word, dayBit)
  return word % (2 * dayBit) >= dayBit
end

local function withDay(word, dayBit)
  return hasDay(word, dayBit) and word or word + dayBit
end

-- Returns a summary's last day, streak, longest streak and total.
local function unpackSummary(summary)
  local a, b, c, d, e, f, g, h = string.byte(summary, 1, SUMMARY)
  return a * 256 + b, c * 256 + d, e * 256 + f, g * 256 + h
end

local function packSummary(lastDay, streak, longest, total)
  return string.char(
    (lastDay - lastDay % 256) / 256, lastDay % 256, (streak - streak % 256) / 256, streak % 256,
    (longest - longest % 256) / 256, longest % 256, (total - total % 256) / 256, total % 256)
end

-- The first byte of a summary that does not hold the user's numbers. See summary.go.
local CLAIMED, STALE = '\191', '\255'
