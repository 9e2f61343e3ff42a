-- ORs bits into strings of one shard. Returns 1, or 0 without writing if the
-- offsets of mapped ids are no longer those that the bits were built from.
-- KEYS  each cell's keys; then the shard's list of ids, and a scratch key
-- ARGV  the number of witnesses, and an offset and an id for each; then for each
--       cell: its number of keys, the first key's TTL, and either 0 and a bitmap,
--       or a number of offsets, the keys' size and those offsets
local list, scratch = KEYS[#KEYS - 1], KEYS[#KEYS]
local k, a = 0, 2 + 2 * tonumber(ARGV[1])
for i = 2, a - 1, 2 do
  local id = call('LINDEX', list, ARGV[i])
  if id ~= ARGV[i + 1] and id ~= '' then return 0 end
end

-- A key of the wrong type stops the script here, before there is a scratch key.
local present = {}
for i = 1, #KEYS - 2 do
  if present[KEYS[i]] == nil then present[KEYS[i]] = call('STRLEN', KEYS[i]) > 0 end
end

while a <= #ARGV do
  local keyCount, ttl, count = tonumber(ARGV[a]), ARGV[a + 1], tonumber(ARGV[a + 2])
  local source = nil
  for i = k + 1, k + keyCount do
    local key = KEYS[i]
    if count > 0 then
      room(key, ARGV[a + 3])
      for j = a + 4, a + 3 + count do call('SETBIT', key, ARGV[j], '1') end
    elseif not present[key] then
      call('SET', key, ARGV[a + 3])
      source = key
    else
      if not source then
        call('SET', scratch, ARGV[a + 3])
        source = scratch
      end
      call('BITOP', 'OR', key, key, source)
    end
    present[key] = true
  end
  expire(KEYS[k + 1], ttl)
  k, a = k + keyCount, a + 4 + count
end
call('DEL', scratch)
return 1
