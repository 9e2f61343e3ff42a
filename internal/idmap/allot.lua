-- Returns the offsets of distinct ids of one shard, allotting those that are
-- missing. It returns none if part of the map was lost.
-- KEYS  the list of ids, the marker, then buckets
-- ARGV  for each bucket: a count, then that many ids
local list, marker, buckets = KEYS[1], KEYS[2], {unpack(KEYS, 3)}

-- missing has the positions in offsets that are still to be filled, and groups has their ids, for extend.
local offsets, missing, groups = {}, {}, {}
local count_at, position = 1, 0
for _, bucket in ipairs(buckets) do
  local count, group = tonumber(ARGV[count_at]), {bucket}
  local found = call('HMGET', bucket, unpack(ARGV, count_at + 1, count_at + count))
  for i = 1, count do
    position = position + 1
    offsets[position] = found[i] or 0
    if not found[i] then
      group[#group + 1] = ARGV[count_at + i]
      missing[#missing + 1] = position
    end
  end
  if #group > 1 then groups[#groups + 1] = group end
  count_at = count_at + count + 1
end
if #groups > 0 then
  local first = extend(list, marker, groups)
  if not first then return {} end
  for i, at in ipairs(missing) do offsets[at] = first + i - 1 end
end
return offsets
