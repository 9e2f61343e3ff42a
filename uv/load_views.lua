-- Adds one piece of a load to a shard's tables, unless it has a receipt. A piece
-- is either pages or the site.
-- KEYS  the receipts, the days, the seal, the leaders, the day's table, and perhaps the hour's
-- ARGV  cap, day, ttl, the receipt's name, the visits' digest; the labels; their views
-- Returns a letter for each label: k if it is kept, o if it went to "other", and
-- d if it has been dropped since. Returns ! if the receipt has another digest.
local ttl, digest, n = ARGV[3], ARGV[5], (#ARGV - 5) / 2
local stored, fates = {}, {}
for k = 5, #KEYS do stored[k] = call('HMGET', KEYS[k], unpack(ARGV, 6, 5 + n)) end
local had = stored[5]

local receipt = call('HGET', KEYS[1], ARGV[4])
if receipt then
  if string.sub(receipt, 1, #digest) ~= digest then return '!' end
  for i = 1, n do
    fates[i] = string.sub(receipt, #digest + i, #digest + i) == 'o' and 'o' or had[i] and 'k' or 'd'
  end
  return table.concat(fates)
end

local room, other = 0, 0
for i = 1, n do
  if not had[i] then room = room + 1 end
end
if ARGV[6] == 'site' then
  list(KEYS[2], ARGV[2], ttl)
else
  room = admit(room, tonumber(ARGV[1]), KEYS[4], ttl, KEYS[5], KEYS[6])
end
for i = 1, n do
  fates[i] = 'k'
  if not had[i] then
    room = room - 1
    if room < 0 then fates[i], other = 'o', other + ARGV[5 + n + i] end
  end
end

for k = 5, #KEYS do
  local fields, f, due = {}, 0, {}
  for i = 1, n do
    if fates[i] == 'k' then
      local old, views = stored[k][i], ARGV[5 + n + i]
      fields[f + 1], fields[f + 2], f = ARGV[5 + i], old and string.format('%d', old + views) or views, f + 2
      if k == 5 and ARGV[6] ~= 'site' and (old or 0) % step + views >= step then
        due[#due + 1] = fields[f]
        due[#due + 1] = ARGV[5 + i]
      end
    end
  end
  if f > 0 then call('HSET', KEYS[k], unpack(fields)) end
  if #due > 0 then lead(KEYS[4], ttl, unpack(due)) end
  if other > 0 then call('HINCRBY', KEYS[k], 'other', string.format('%d', other)) end
  expire(KEYS[k], ttl)
end
fates = table.concat(fates)
call('HSET', KEYS[1], ARGV[4], other > 0 and digest .. fates or digest)
expire(KEYS[1], ttl)
call('UNLINK', KEYS[3])
return fates
