-- Puts items into a part and removes them, in order. Keys and ops: common.lua.
-- A place is a GEO score, or empty to remove.
local geo, rules = KEYS[1], ARGV[3]
local n = #rules

-- Where there are only positions, nothing is left to judge.
if rules == string.rep(char(BARE), n) and call('EXISTS', items, gone) == 0 then
  local moved = {}
  for i = 1, n do moved[2 * i - 1], moved[2 * i] = ARGV[2 + n + 2 * i], ARGV[3 + i] end
  call('ZADD', geo, unpack(moved))
  written()
  return {}
end

local records = call('HMGET', items, unpack(ARGV, 4, 3 + n))
local tombs = call('EXISTS', gone) == 1 and call('ZMSCORE', gone, unpack(ARGV, 4, 3 + n)) or {}

-- An id may come again, so its state is kept at the index of its first op.
local first, places, removals, newest = {}, {}, {}, 0
for i = 1, n do
  local id, place, record, rule = ARGV[3 + i], ARGV[2 + n + 2 * i], ARGV[3 + n + 2 * i], byte(rules, i)
  local j = first[id] or i
  first[id] = j
  local old, removed = records[j], removals[j] or tombs[j] and tonumber(tombs[j])
  if rule == BARE and not old and not removed then
    places[j] = place
  else
    local given = stamp(record, 1)
    local time = judge(rule, given, old and stamp(old, 1), not old and removed)
    if time then
      places[j] = place
      if place == '' then
        records[j], removals[j] = false, time
      else
        records[j] = time == given and record or packed(time) .. string.sub(record, 8)
      end
      if time > newest then newest = time end
    end
  end
end

local moved, stored, revived, dead, graves, m, s = {}, {}, {}, {}, {}, 0, 0
for j = 1, n do
  local id, place = ARGV[3 + j], places[j]
  if place == '' then
    dead[#dead + 1] = id
    graves[2 * #dead - 1], graves[2 * #dead] = removals[j], id
  elseif place then
    moved[m + 1], moved[m + 2], m = place, id, m + 2
    if records[j] then stored[s + 1], stored[s + 2], s = id, records[j], s + 2 end
    if tombs[j] then revived[#revived + 1] = id end
  end
end

-- The GEO set goes first: it alone has not yet been seen to have the right type.
if m > 0 then call('ZADD', geo, unpack(moved)) end
if s > 0 then call('HSET', items, unpack(stored)) end
if #revived > 0 then call('ZREM', gone, unpack(revived)) end
if #dead > 0 then
  call('ZREM', geo, unpack(dead))
  call('HDEL', items, unpack(dead))
  call('ZADD', gone, unpack(graves))
  buried(#dead, newest)
end
if m + #dead > 0 then written(s > 0 and newest) end
return {}
