-- Replaces or removes one zone, if the caller has named the cells that it is in.
-- KEYS     the zone's hash, the state, the new cells, then the cells that it leaves
-- ARGV     the id; its bucket; the old and the new cells as text; the polygon, empty to remove;
--          the new level's bit; "1" if the level changes; then the entry for each new cell
-- Returns  nil when done, or else the cells that the zone is really in
local FIRST_CELL, FIRST_ENTRY = 3, 8
local zone, state = KEYS[1], KEYS[2]
local id, field, oldCells, newCells, polygon, levelBit, resized = unpack(ARGV, 1, FIRST_ENTRY - 1)
local cells, entries = {unpack(KEYS, FIRST_CELL)}, {unpack(ARGV, FIRST_ENTRY)}
local HEADER_BYTES, CORNER_BYTES = 5, 25

-- Returns a bucket without the zone's entry. zones_cells.go shows the format.
local function withoutZone(bucket)
  local start = 1
  while start < #bucket do
    local idHigh, idLow, cornersHigh, cornersLow = string.byte(bucket, start, start + 3)
    local idBytes = 256 * idHigh + idLow
    local idStart = start + HEADER_BYTES
    local after = idStart + idBytes + CORNER_BYTES * (256 * cornersHigh + cornersLow)
    if idBytes == #id and string.sub(bucket, idStart, idStart + idBytes - 1) == id then
      return string.sub(bucket, 1, start - 1) .. string.sub(bucket, after)
    end
    start = after
  end
  return bucket
end

local storedCells = redis.call('HGET', zone, 'cells') or ''
if storedCells ~= oldCells and storedCells ~= newCells then return storedCells end

-- A full server can refuse only a script's first write, so for a Put that must not be a removal.
if polygon ~= '' then
  redis.call('HSET', zone, 'cells', newCells, 'polygon', polygon)
else
  redis.call('UNLINK', zone)
end

local largest, fullestCell = 0, nil
for i, cell in ipairs(cells) do
  local bucket = redis.call('HGET', cell, field) or ''
  if storedCells ~= '' then bucket = withoutZone(bucket) end
  bucket = bucket .. (entries[i] or '')
  if bucket == '' then
    redis.call('HDEL', cell, field)
  else
    redis.call('HSET', cell, field, bucket)
  end
  if #bucket > largest then largest, fullestCell = #bucket, cell end
end
if polygon == '' then return nil end

local levels, knownBytes = unpack(redis.call('HMGET', state, 'levels', 'cell-bytes'))
if math.floor((levels or 0) / levelBit) % 2 == 0 then redis.call('HINCRBY', state, 'levels', levelBit) end
if resized == '1' then redis.call('HINCRBY', state, 'resized', 1) end
local cellBytes = largest * redis.call('HLEN', fullestCell)
if cellBytes > tonumber(knownBytes or 0) then redis.call('HSET', state, 'cell-bytes', cellBytes) end
return nil
