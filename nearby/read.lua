-- Reads runs of a part's GEO set, and keeps the items that pass a filter. Keys: common.lua.
-- ARGV[1]  the earliest stamp that passes, or 0 for any or none
-- ARGV[2]  where in a record the item's own stamp is, from 1
-- ARGV[3]  "1" to return records
-- ARGV[4]  the number of tags, which follow; then for each run its lowest and
--          highest score, a limit, and an id at the lowest score to go on after
-- Returns for each run: how many items were read; if that is the limit, the first
-- and last score and the last id; and the ids, scores and records that passed.
local geo, since, at, detailed = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == '1'
local runsAt, find, reply = 5 + tonumber(ARGV[4]), string.find, {}

local function passes(record)
  for t = 5, runsAt - 1 do
    if not find(record, ARGV[t], at + 7, true) then return false end
  end
  return since == 0 or stamp(record, at) >= since
end

for r = runsAt, #ARGV, 4 do
  local low, high, limit, after = ARGV[r], ARGV[r + 1], tonumber(ARGV[r + 2]), ARGV[r + 3]
  local ids
  if after ~= '' and tonumber(call('ZSCORE', geo, after) or -1) == tonumber(low) then
    -- An offset in LIMIT would walk all the items before it.
    local from = call('ZRANK', geo, after) + 1
    local last = math.min(from + limit, call('ZCOUNT', geo, '-inf', high)) - 1
    ids = call('ZRANGE', geo, from, last)
  else
    ids = call('ZRANGEBYSCORE', geo, low, high, 'LIMIT', 0, ARGV[r + 2])
  end
  local n, cut, passed, details = #ids, {}, ids, {}
  if n == limit then
    cut = call('ZMSCORE', geo, ids[1], ids[n])
    cut[3] = ids[n]
  end
  local filtered = since > 0 or runsAt > 5
  if n > 0 and (filtered or detailed) then
    local records, p = call('HMGET', items, unpack(ids)), 0
    passed = {}
    for i = 1, n do
      local record = records[i]
      if not filtered or record and passes(record) then
        p = p + 1
        passed[p] = ids[i]
        if detailed then details[p] = record or '' end
      end
    end
  end
  reply[#reply + 1] = {n, cut, passed, #passed > 0 and call('ZMSCORE', geo, unpack(passed)) or {}, details}
end
return reply
