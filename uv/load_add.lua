-- Adds elements to sketches of one bucket.
-- KEYS  the seal, then the sketches
-- ARGV  the ttl, then for each sketch the number of its elements, and the elements
local a = 2
for k = 2, #KEYS do
  local n = tonumber(ARGV[a])
  add(KEYS[k], ARGV[1], a + 1, a + n)
  a = a + n + 1
end
return call('UNLINK', KEYS[1])
