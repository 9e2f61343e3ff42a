-- Enters writes at their ids' home, in order. Keys and ops: common.lua.
-- A place is a code and a shard, or empty to remove. split.go describes the values.
-- Returns, for each op, the id's newest value, whether or not the op has won,
-- and the shards that may still hold an older one. A removed id's value is only a version.
local moving, rules = KEYS[1], ARGV[3]
local n, reply, removals, newest = #rules, {}, 0, nil

local function listed(shards, shard)
  for at = 1, #shards, 2 do
    if string.sub(shards, at, at + 1) == shard then return true end
  end
end

call('ZCARD', gone) -- Fails before the first write if the key has the wrong type.
for i = 1, n do
  local id, place, record, rule = ARGV[3 + i], ARGV[2 + n + 2 * i], ARGV[3 + n + 2 * i], byte(rules, i)
  local value, left = call('HGET', items, id), call('HGET', moving, id) or ''
  local tomb = not value and call('ZSCORE', gone, id)
  -- No forgotten tombstone was later than ARGV[2].
  local version = value and stamp(value, 1) or tonumber(tomb or ARGV[2])
  local last = value and stamp(value, 8)
  local time = rule ~= NEVER and judge(rule, stamp(record, 1), last, tomb and version)
  if time then
    version = max(time, version + 1)
    if rule == BARE and not tomb and (last or 0) == 0 then time = 0 end
    newest = max(newest or 0, version)
    local shard = value and string.sub(value, -2)
    if shard and shard ~= string.sub(place, -2) and not listed(left, shard) then
      left = left .. shard
      call('HSET', moving, id, left)
    end
    if place == '' then
      value, removals = false, removals + 1
      call('ZADD', gone, version, id)
      call('HDEL', items, id)
    else
      value = packed(version) .. packed(time) .. string.sub(record, 8) .. place
      call('HSET', items, id, value)
      if tomb then call('ZREM', gone, id) end
    end
  end
  reply[2 * i - 1], reply[2 * i] = value or packed(version), left
end
if removals > 0 then buried(removals, newest) end
if newest then written(newest) end
return reply
