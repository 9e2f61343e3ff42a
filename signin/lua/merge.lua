-- ORs bits into strings of one shard, and deletes the uploads. Returns 0, or
-- without writing: 1 if an upload is missing, and 2 if the offsets of mapped ids
-- are no longer those that the bits were built from.
-- KEYS  the shard's list of ids; the uploads; then each cell's keys
-- ARGV  the number of uploads; that of witnesses, and an offset and an id for each;
--       then for each cell: its number of keys, the first key's TTL, the keys' size,
--       and a number of offsets with those offsets, or 0 for the next upload
local uploads = tonumber(ARGV[1])
local function finish(status)
  if uploads > 0 then call('DEL', unpack(KEYS, 2, 1 + uploads)) end
  return status
end

for i = 2, #KEYS do
  local n = redis.pcall('STRLEN', KEYS[i])
  if type(n) ~= 'number' then return call('STRLEN', KEYS[finish(i)]) end -- The wrong type: fail again, aloud.
  if n == 0 and i <= 1 + uploads then return finish(1) end
end
local upload, k, a = 1, 1 + uploads, 3 + 2 * tonumber(ARGV[2])
for i = 3, a - 1, 2 do
  local id = call('LINDEX', KEYS[1], ARGV[i])
  if id ~= ARGV[i + 1] and id ~= '' then return finish(2) end
end

-- merge ORs source into key, and returns where its bits are then. Where it may
-- take source, a new key costs no copy.
local function merge(key, source, take)
  local have, more = call('STRLEN', key), call('STRLEN', source)
  if have == 0 and take then
    call('RENAME', source, key)
    call('PERSIST', key)
    return key
  end
  -- BITOP goes byte by byte past the end of the shorter.
  if have < more then call('SETRANGE', key, more - 1, '\0') end
  call('BITOP', 'OR', key, key, source)
  return source
end

while a <= #ARGV do
  local keyCount, count = tonumber(ARGV[a]), tonumber(ARGV[a + 3])
  if count == 0 then upload = upload + 1 end
  local source = KEYS[upload]
  for i = k + 1, k + keyCount do
    if count == 0 then source = merge(KEYS[i], source, i == k + 1) else room(KEYS[i], ARGV[a + 2]) end
    for j = a + 4, a + 3 + count do call('SETBIT', KEYS[i], ARGV[j], '1') end
  end
  expire(KEYS[k + 1], ARGV[a + 1])
  k, a = k + keyCount, a + 4 + count
end
return finish(0)
