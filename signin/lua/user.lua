-- Functions that find the offset of the user whom a call is about. Their keys and
-- arguments follow the operation's own.
-- KEYS  for a dense id, the shard's marker; for a mapped id, the three keys of the id map
-- ARGV  1 for a mapped id; 1 if the shard is known to have a marker; the offset or the mapped id
local mapped, hadMarker, user, idList, marker, bucket
local ownKeys -- So many of the keys are the operation's own.

-- readUser starts each call. It takes the keys and arguments above from the ends of both lists.
local function readUser(keys, args)
  local lastKey, lastArg = #keys, #args
  mapped, hadMarker, user = args[lastArg - 2] == '1', args[lastArg - 1] == '1', args[lastArg]
  if mapped then
    ownKeys, idList, marker, bucket = lastKey - 3, keys[lastKey - 2], keys[lastKey - 1], keys[lastKey]
  else
    ownKeys, marker = lastKey - 1, keys[lastKey]
  end
end

-- shardLost reports whether the shard's node has lost its data.
local function shardLost() return hadMarker and call('EXISTS', marker) == 0 end

-- findOffset returns the user's offset, or nil and UNKNOWN or LOST.
local function findOffset()
  if mapped then return find(user, hadMarker, idList, marker, bucket) end
  if shardLost() then return nil, LOST end
  return user
end

-- allotOffset returns the user's offset, which it gives to a mapped id that has none, or nil and LOST.
local function allotOffset()
  if mapped then return allot(user, idList, marker, bucket) end
  return user
end
