-- Functions on the records that record.go describes.
local STAMP_SIZE, TAG_EDGE, TAG_EQUALS = 7, '\255', '\254'

-- Reads the stamp that starts at position at, counted from 1.
local function stamp(record, at)
  local a, b, c, d, e, f, g = byte(record, at, at + 6)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g
end

local function encodeStamp(n)
  local floor, low = math.floor, n % 2 ^ 24
  local high = (n - low) / 2 ^ 24
  return string.char(floor(high / 2 ^ 24), floor(high / 65536) % 256, floor(high / 256) % 256, high % 256,
    floor(low / 65536), floor(low / 256) % 256, low % 256)
end

-- Splits encoded tags into a list. Each keeps both its edges, so that find matches only a whole tag.
local function splitTags(tags)
  local list, from = {}, 1
  while from < #tags do
    local to = find(tags, TAG_EDGE, from + 1, true)
    list[#list + 1] = sub(tags, from, to)
    from = to
  end
  return list
end

-- Returns a tag up to where its value starts.
local function nameOf(tag)
  return sub(tag, 1, (find(tag, TAG_EQUALS, 1, true)))
end

-- Reports whether a record has all the tags of a list. Its own tags start at position at.
local function hasTags(record, list, at)
  for i = 1, #list do
    if not find(record, list[i], at, true) then return false end
  end
  return true
end
