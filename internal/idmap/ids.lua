-- Functions on a shard's id map. list is its list of ids, marker the bitmap of the buckets
-- that were made, and bucket the one that the id hashes to. mapped.go describes these keys.
--
-- find and allot return the offset, or nil and one of these.
local UNKNOWN, LOST = -1, -2
local call = redis.call

local function bucketNumber(bucket)
  return string.match(bucket, '%d+$')
end

-- find looks an id up. had_marker says that the marker is known to have been created.
local function find(id, had_marker, list, marker, bucket)
  local offset = call('HGET', bucket, id)
  if offset then return offset end
  if call('EXISTS', bucket) == 1 then return nil, UNKNOWN end
  if call('EXISTS', marker) == 0 then return nil, had_marker and LOST or UNKNOWN end
  return nil, call('GETBIT', marker, bucketNumber(bucket)) == 1 and LOST or UNKNOWN
end

-- extend gives the next offsets to ids that have none, and returns the first.
-- Each group is {bucket, id, id …}. It writes nothing if a key was lost.
local function extend(list, marker, groups)
  local first, ids, fresh, marker_bits = call('LLEN', list), {}, {}, nil
  for _, group in ipairs(groups) do
    if call('EXISTS', group[1]) == 0 then
      marker_bits = marker_bits or call('GET', marker)
      if not marker_bits then return nil end
      local n = tonumber(bucketNumber(group[1]))
      -- This tests bit n of the marker. If it is set, the bucket was made and has been lost.
      if string.byte(marker_bits, math.floor(n / 8) + 1) % 2 ^ (8 - n % 8) >= 2 ^ (7 - n % 8) then return nil end
      fresh[#fresh + 1] = n
    end
    for i = 2, #group do ids[#ids + 1] = group[i] end
  end
  -- An empty list has been lost if any bucket exists or was ever made.
  if first == 0 and (#fresh < #groups or call('BITCOUNT', marker) > 0) then return nil end

  call('RPUSH', list, unpack(ids))
  for _, n in ipairs(fresh) do call('SETBIT', marker, n, '1') end
  local offset = first
  for _, group in ipairs(groups) do
    local fields = {}
    for i = 2, #group do
      -- The ids start at group[2], and fields is id, offset, id, offset …
      fields[2 * i - 3], fields[2 * i - 2] = group[i], offset
      offset = offset + 1
    end
    call('HSET', group[1], unpack(fields))
  end
  return first
end

-- allot returns the id's offset, and gives it one if it has none. The second result is
-- always LOST, and means something only if the first is nil.
local function allot(id, list, marker, bucket)
  return call('HGET', bucket, id) or extend(list, marker, {{bucket, id}}), LOST
end
