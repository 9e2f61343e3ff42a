-- Returns a user's entries in some columns, joined into one string. See column.go.
-- KEYS  days, months, segments and pages
-- ARGV  a string with a byte for each key: the width of its entries
local widths = ARGV[1]
local offset, status = findOffset()
if not offset then return status end

local entries = {}
local lastWidth, first, last -- Neighbouring pages of one width have the entry at the same place.
for i = 1, ownKeys do
  local width = string.byte(widths, i)
  if width == FLAG then
    entries[i] = contains(KEYS[i], offset) and '\1' or '\0'
  else
    if width ~= lastWidth then lastWidth, first, last = width, entryAt(offset, width) end
    entries[i] = readEntry(KEYS[i], first, last, width)
  end
end
return table.concat(entries)
