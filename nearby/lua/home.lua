-- How a home stores its items, under the names that part.lua has. split.go describes the stored values.
-- A place is a code and a shard. The reply has each id's newest value, which for a removed id is only
-- a version, and the shards that may still hold an older one.
local PLACE_SIZE, SHARD_SIZE = 9, 2

local oldRecords, oldPlaces, versions = {}, {}, {}
reply.oldShards = call('HMGET', moving, unpack(ids))
for i, value in ipairs(stored) do
  oldRecords[i] = value and sub(value, STAMP_SIZE + 1, -PLACE_SIZE - 1)
  oldPlaces[i] = value and sub(value, -PLACE_SIZE)
  -- No forgotten tombstone was later than forgetBefore.
  versions[i] = value and stamp(value, 1) or tonumber(removals[i] or forgetBefore)
end

local function readPlaces() return oldPlaces end

-- Gives an item its next version. If it leaves its shard, that is added to the old shards.
local function advance(i, time, newShard)
  versions[i] = max(time, versions[i] + 1)
  local shard, listed = oldPlaces[i] and sub(oldPlaces[i], -SHARD_SIZE), reply.oldShards[i] or ''
  if not shard or shard == newShard then return end
  for at = 1, #listed, SHARD_SIZE do
    if sub(listed, at, at + SHARD_SIZE - 1) == shard then return end
  end
  reply.oldShards[i] = listed .. shard
  call('HSET', moving, ids[i], reply.oldShards[i])
end

local function save(i, record, place)
  local time = stamp(record, 1)
  advance(i, time, sub(place, -SHARD_SIZE))
  stored[i] = encodeStamp(versions[i]) .. record .. place
  call('HSET', items, ids[i], stored[i])
  if ttl > 0 then call('ZADD', times, time, ids[i]) end
  if removals[i] then table.insert(revived, ids[i]) end
end

local function remove(i, time)
  advance(i, time, nil)
  stored[i] = false
  call('HDEL', items, ids[i])
  call('ZREM', times, ids[i])
  appendPair(newTombstones, versions[i], ids[i])
end

local function delete(list)
  callWith('HDEL', moving, list)
  callWith('HDEL', items, list)
  callWith('ZREM', times, list)
end

local function commit()
  for i = 1, count do reply.records[i] = stored[i] or encodeStamp(versions[i]) end
end
