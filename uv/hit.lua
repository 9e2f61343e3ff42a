-- Counts a group of hits in each of their buckets: day, month and perhaps hour.
-- "Tables" and "sketches" are one key for each bucket, in that order.
-- KEYS  the list of days; the site's tables; its sketches; the sketches of "other";
--       the online sketch, if it has a ttl;
--       then for each shard its tables, and for each of its pages the sketches
-- ARGV  cap, day, online ttl, buckets, hits; a ttl for each bucket; an element for each hit;
--       then for each shard the number of pages, and for each page its label and hits.
--       The pages take the elements in order; those left over are the site's alone.
local cap, buckets, hits = tonumber(ARGV[1]), tonumber(ARGV[4]), tonumber(ARGV[5])
local first = 6 + buckets
local last = first + hits - 1
local k, a, element = 2 + 3 * buckets, last + 1, first

for b = 1, buckets do
  add(KEYS[1 + buckets + b], ARGV[5 + b], first, last)
  if call('HINCRBY', KEYS[1 + b], 'site', ARGV[5]) == hits and b == 1 then list(KEYS[1], ARGV[2], ARGV[7]) end
  expire(KEYS[1 + b], ARGV[5 + b])
end
if ARGV[3] ~= '0' then
  add(KEYS[k], ARGV[3], first, last)
  k = k + 1
end

while ARGV[a] do
  local tables, pages = k, tonumber(ARGV[a])
  k, a = k + buckets, a + 1
  for _ = 1, pages do
    local label, views, sketches = ARGV[a], ARGV[a + 1], k
    local n = views == '1' and 1 or tonumber(views)
    if call('HINCRBY', KEYS[tables], label, views) == n and admit(1, cap, tables, tables + buckets - 1) == 0 then
      call('HDEL', KEYS[tables], label)
      label, sketches = 'other', 2 + 2 * buckets
      call('HINCRBY', KEYS[tables], label, views)
    end
    for b = 0, buckets - 1 do
      if b > 0 then call('HINCRBY', KEYS[tables + b], label, views) end
      add(KEYS[sketches + b], ARGV[6 + b], element, element + n - 1)
    end
    k, a, element = k + buckets, a + 2, element + n
  end
  for b = 0, buckets - 1 do expire(KEYS[tables + b], ARGV[6 + b]) end
end
return hits
