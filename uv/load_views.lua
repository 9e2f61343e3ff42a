-- Adds one piece of a load to a shard's tables, unless it has a receipt.
-- KEYS  the receipts, the list of days, then a table for each bucket, the day's first
-- ARGV  cap, day, the receipt's name, the piece's digest; a ttl for each bucket;
--       the labels; their views
-- Returns a letter for each label: k if it is kept, o if it went to "other", and
-- d if it has been dropped since. Returns ! if the receipt has another digest.
local buckets, digest = #KEYS - 2, ARGV[4]
local before = 4 + buckets
local n = (#ARGV - before) / 2
local had = call('HMGET', KEYS[3], unpack(ARGV, before + 1, before + n))
local fates = {}

local receipt = call('HGET', KEYS[1], ARGV[3])
if receipt then
  if string.sub(receipt, 1, #digest) ~= digest then return '!' end
  for i = 1, n do
    fates[i] = string.sub(receipt, #digest + i, #digest + i) == 'o' and 'o' or had[i] and 'k' or 'd'
  end
  return table.concat(fates)
end

-- A wrong-typed key must stop the script before it has counted anything.
local stored = {had}
for b = 2, buckets do stored[b] = call('HMGET', KEYS[2 + b], unpack(ARGV, before + 1, before + n)) end
list(KEYS[2], ARGV[2], ARGV[6])

local new, other = 0, 0
for i = 1, n do
  if not had[i] and ARGV[before + i] ~= 'site' then new = new + 1 end
end
local room = admit(new, tonumber(ARGV[1]), 3, #KEYS)
for i = 1, n do
  fates[i] = 'k'
  if not had[i] and ARGV[before + i] ~= 'site' then
    room = room - 1
    if room < 0 then fates[i], other = 'o', other + ARGV[before + n + i] end
  end
end

for b = 1, buckets do
  local fields, f = {}, 0
  for i = 1, n do
    if fates[i] == 'k' then
      local old, views = stored[b][i], ARGV[before + n + i]
      fields[f + 1], fields[f + 2], f = ARGV[before + i], old and old + views or views, f + 2
    end
  end
  if f > 0 then call('HSET', KEYS[2 + b], unpack(fields)) end
  if other > 0 then call('HINCRBY', KEYS[2 + b], 'other', other) end
  expire(KEYS[2 + b], ARGV[4 + b])
end
fates = table.concat(fates)
call('HSET', KEYS[1], ARGV[3], other > 0 and digest .. fates or digest)
expire(KEYS[1], ARGV[5])
return fates
