-- How a part stores its items. A place is a GEO score. home.lua defines the same names for a home.
-- Changes are gathered, and commit sends one command for each key.

-- Each item's record, or false.
local oldRecords = stored

-- Returns each item's place, or false.
local function readPlaces()
  local places = call('ZMSCORE', geo, unpack(ids))
  for i = 1, count do
    -- Format 1 stored some items as a position only.
    if places[i] and not oldRecords[i] then oldRecords[i] = encodeStamp(0) end
  end
  return places
end

local setOfTag, joining, leaving, indexedName = {}, {}, {}, nil
for i, tag in ipairs(splitTags(indexedTags)) do
  local set = valueSets[i]
  setOfTag[tag], joining[set], leaving[set], indexedName = set, {}, {}, nameOf(tag)
end

-- Returns the GEO set of a record's value of the indexed tag, if it has one.
local function valueSetOf(record)
  local from = indexedName and record and find(record, indexedName, stampAt + STAMP_SIZE, true)
  return from and setOfTag[sub(record, from, (find(record, TAG_EDGE, from + 1, true)))]
end

local newPlaces, newRecords, newTimes, deleted, used = {}, {}, {}, {}, 0

local function save(i, record, place)
  local id, first, second = ids[i], used + 1, used + 2
  used = second
  newPlaces[first], newPlaces[second] = place, id
  newRecords[first], newRecords[second] = id, record
  if ttl > 0 then newTimes[first], newTimes[second] = stamp(record, stampAt), id end
  if removals[i] then table.insert(revived, id) end
  if indexedName then
    local before, after = valueSetOf(oldRecords[i]), valueSetOf(record)
    if after then appendPair(joining[after], place, id) end
    if before and before ~= after then table.insert(leaving[before], id) end
  end
end

local function remove(i, time)
  table.insert(deleted, ids[i])
  appendPair(newTombstones, time, ids[i])
end

-- Deletes items at once, and leaves no tombstones.
local function delete(list)
  if #list == 0 then return end
  if indexedName then
    for i, record in ipairs(call('HMGET', items, unpack(list))) do
      local set = valueSetOf(record)
      if set then call('ZREM', set, list[i]) end
    end
  end
  call('ZREM', geo, unpack(list))
  call('HDEL', items, unpack(list))
  call('ZREM', times, unpack(list))
end

-- Additions come first, because a full server refuses a script only at its first write.
local function commit()
  callWith('ZADD', geo, newPlaces)
  callWith('HSET', items, newRecords)
  callWith('ZADD', times, newTimes)
  for _, set in ipairs(valueSets) do
    callWith('ZADD', set, joining[set])
    callWith('ZREM', set, leaving[set])
  end
  delete(deleted)
end
