-- Adds a load's users to keys of one shard. Returns 1, or 0 without writing if the offsets
-- of mapped ids are no longer those that the items were built from, as after a failover.
-- KEYS  each item's key, and its month's if it is a day; then the shard's list of ids
-- ARGV  the limit of a bitmap's length; the number of offset checks, and an offset and an id for
--       each; then for each item: its number of keys, its first key's TTL, the least size of
--       a page or else 0, and a number of offsets with those offsets, or 0 for the next upload
local lastKey, lastArg, lastUpload = 0, 0, 0
local function nextKey()
  lastKey = lastKey + 1
  return KEYS[lastKey]
end
local function nextArg()
  lastArg = lastArg + 1
  return ARGV[lastArg]
end

local idList, limit = KEYS[#KEYS], nextArg()
for i = 1, #KEYS - 1 do typeOf(KEYS[i]) end -- A wrong type stops the script before it writes.
for _ = 1, tonumber(nextArg()) do
  local listed = call('LINDEX', idList, nextArg())
  if listed ~= nextArg() and listed ~= '' then return 0 end -- An erased id is listed as empty.
end

local function mergeUpload(key, month, upload, minSize)
  local length = call('STRLEN', upload)
  if minSize > length or call('EXISTS', key) == 1 then makeBitmap(key, math.max(length, minSize), limit) end
  local bits = or_into(key, upload, true)
  if month then
    makeBitmap(month, call('STRLEN', key), limit)
    or_into(month, bits, false)
  end
end

while lastArg < #ARGV do
  local keyCount, ttl, minSize, offsets = nextArg(), nextArg(), tonumber(nextArg()), {}
  local key = nextKey()
  local month = keyCount == '2' and nextKey()
  for i = 1, tonumber(nextArg()) do offsets[i] = nextArg() end
  if minSize > 0 then minSize = allocation(minSize) end
  if #offsets > 0 and minSize > 0 then
    growTo(key, minSize)
    setBits(key, offsets)
  elseif #offsets > 0 then
    markAll(key, month, offsets, limit, ttl)
  else
    lastUpload = lastUpload + 1
    mergeUpload(key, month, uploads[lastUpload], minSize)
    expire(key, ttl)
  end
end
return 1
