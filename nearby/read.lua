-- Reads runs of a part's GEO set, and keeps the items that pass a filter. Keys: common.lua.
-- ARGV[1]  the earliest stamp that passes, or 0 for any or none
-- ARGV[2]  where in a record the item's own stamp is, from 1
-- ARGV[3]  "1" to return records
-- ARGV[4]  the number of tags, which follow; then for each run its lowest and
--          highest score, a limit, and an id at the lowest score to go on after
-- Returns four lists: for each run, how many items were read and how many passed; for each run
-- that had any, the ids that passed and its first and last id; their scores; the records that passed.
local geo, since, at, detailed = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == '1'
local runsAt, find = 5 + tonumber(ARGV[4]), string.find
local filtered, counts, found, details, n = since > 0 or runsAt > 5, {}, {}, {}, 0

for r = runsAt, #ARGV, 4 do
  local low, high, limit, after = ARGV[r], ARGV[r + 1], ARGV[r + 2], ARGV[r + 3]
  local ids
  if after ~= '' and tonumber(call('ZSCORE', geo, after) or -1) == tonumber(low) then
    -- An offset in LIMIT would walk all the items before it.
    local from = call('ZRANK', geo, after) + 1
    ids = call('ZRANGE', geo, from, math.min(from + tonumber(limit), call('ZCOUNT', geo, '-inf', high)) - 1)
  else
    ids = call('ZRANGEBYSCORE', geo, low, high, 'LIMIT', '0', limit)
  end
  local before, records = n, #ids > 0 and (filtered or detailed) and call('HMGET', items, unpack(ids))
  for i = 1, #ids do
    local record = records and records[i]
    local passes = record or not filtered
    for t = 5, runsAt - 1 do
      passes = passes and find(record, ARGV[t], at + 7, true)
    end
    if passes and (since == 0 or stamp(record, at) >= since) then
      n = n + 1
      found[n] = ids[i]
      if detailed then details[#details + 1] = record or '' end
    end
  end
  counts[#counts + 1] = #ids
  counts[#counts + 1] = n - before
  if #ids > 0 then found[n + 1], found[n + 2], n = ids[1], ids[#ids], n + 2 end
end
return {counts, found, n > 0 and call('ZMSCORE', geo, unpack(found)) or {}, details}
