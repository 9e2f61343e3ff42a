-- Counts a group of hits in their day and perhaps their hour.
-- "Tables" and "sketches" are one key for each of those buckets, the day's first.
-- KEYS  the days; the site's seal, tables and sketches; the sketches of "other";
--       the online sketch, if it has a ttl;
--       then for each shard its seal, tables and leaders, and for each of its pages the sketches
-- ARGV  cap, day, ttl, online ttl, buckets, hits, shape; an element for each hit; the pages' labels
-- The shape has a byte for each shard, its number of pages, and then one for each
-- page, its hits. Pages take the elements in order; any left are the site's alone.
local cap, ttl, buckets, hits, shape = tonumber(ARGV[1]), ARGV[3], tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]
local element, last, k = 8, 7 + hits, 3 + 3 * buckets

for b = 1, buckets do
  add(KEYS[2 + buckets + b], ttl, element, last)
  if call('HINCRBY', KEYS[2 + b], 'site', ARGV[6]) == hits then list(KEYS[1], ARGV[2], ttl) end
  expire(KEYS[2 + b], ttl)
end
if ARGV[4] ~= '0' then
  add(KEYS[k], ARGV[4], element, last)
  k = k + 1
end

local seals, byte, s, a = {KEYS[2]}, string.byte, 1, last + 1
while s <= #shape do
  local day, hour, pages = KEYS[k + 1], buckets == 2 and KEYS[k + 2], byte(shape, s)
  local leaders = KEYS[k + 1 + buckets]
  seals[#seals + 1], k = KEYS[k], k + 2 + buckets
  for p = 1, pages do
    local label, n, sketches = ARGV[a], byte(shape, s + p), k
    local views = n == 1 and '1' or n -- Turning a number into text is slow.
    local total = call('HINCRBY', day, label, views)
    if total == n and admit(1, cap, leaders, ttl, day, hour) == 0 then
      call('HDEL', day, label)
      label, sketches = 'other', 3 + 2 * buckets
      call('HINCRBY', day, label, views)
    elseif total % step < n then
      lead(leaders, ttl, total, label)
    end
    add(KEYS[sketches], ttl, element, element + n - 1)
    if hour then
      call('HINCRBY', hour, label, views)
      add(KEYS[sketches + 1], ttl, element, element + n - 1)
    end
    k, a, element = k + buckets, a + 1, element + n
  end
  expire(day, ttl)
  if hour then expire(hour, ttl) end
  s = s + 1 + pages
end
return call('UNLINK', unpack(seals))
