-- Reads a circle or a range of one of a part's GEO sets, and filters the items.
-- KEYS end with the set to read. The arguments are:
--   the earliest stamp that passes, or 0
--   "1" if the part has a set of times
--   the tags that an item must have, encoded
--   what to return of the items that pass: "count", "places" or "records"
--   the most items to read
--   "circle", longitude, latitude and meters; or "range", the lowest and the highest
--   score, and an id at the lowest score to go on after
-- Returns how many items were read and how many passed; a range's last id and score;
-- and the ids, the scores and the records of those that passed.
local source = KEYS[#KEYS]
local since, hasTimes, tags, output, limit, shape = unpack(ARGV, FIRST_OWN_ARG)
local FIRST_SHAPE_ARG = FIRST_OWN_ARG + 6

-- An index that nobody has written to for a TTL may still hold all its items. They are not read one by one.
if hasTimes == '1' and call('ZCOUNT', times, since, '+inf') == 0 then return {0, 0} end
since, tags = tonumber(since), splitTags(tags)

local ids, members = {}, nil
if shape == 'circle' then
  local lon, lat, meters = unpack(ARGV, FIRST_SHAPE_ARG)
  members = call('GEOSEARCH', source, 'FROMLONLAT', lon, lat, 'BYRADIUS', meters, 'm', 'COUNT', limit, 'ANY', 'WITHHASH')
  for i, member in ipairs(members) do ids[i] = member[1] end
else
  local low, high, after = unpack(ARGV, FIRST_SHAPE_ARG)
  if after ~= '' and tonumber(call('ZSCORE', source, after) or -1) == tonumber(low) then
    -- An offset in LIMIT would walk all the items before it.
    local from = call('ZRANK', source, after) + 1
    ids = call('ZRANGE', source, from, math.min(from + tonumber(limit), call('ZCOUNT', source, '-inf', high)) - 1)
  else
    ids = call('ZRANGEBYSCORE', source, low, high, 'LIMIT', 0, limit)
  end
end
if #ids == 0 then return {0, 0} end

local records = (#tags > 0 or since > 0 or output == 'records') and call('HMGET', items, unpack(ids)) or {}

local function passes(record)
  if not record then return since == 0 and #tags == 0 end
  return hasTags(record, tags, stampAt + STAMP_SIZE) and (since == 0 or stamp(record, stampAt) >= since)
end

local passedIDs, passedScores, passedRecords, passed = {}, {}, {}, 0
for i, id in ipairs(ids) do
  if passes(records[i]) then
    passed = passed + 1
    if output ~= 'count' then passedIDs[passed] = id end
    if output == 'records' then passedRecords[passed] = records[i] end
    if members then passedScores[passed] = members[i][2] end
  end
end
if members then return {#ids, passed, '', '', passedIDs, passedScores, passedRecords} end

-- The server is slow to format a score, so it does that only for the items that passed.
if #passedIDs > 0 then passedScores = call('ZMSCORE', source, unpack(passedIDs)) end
return {#ids, passed, ids[#ids], call('ZSCORE', source, ids[#ids]), passedIDs, passedScores, passedRecords}
