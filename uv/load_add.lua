-- Adds elements to sketches of one bucket.
-- KEYS  the sketches
-- ARGV  the ttl, then for each key the number of its elements, and the elements
local a = 2
for _, key in ipairs(KEYS) do
  local n = tonumber(ARGV[a])
  add(key, ARGV[1], a + 1, a + n)
  a = a + n + 1
end
return #KEYS
