-- Stores ready-made sketches of one bucket, where there are none yet.
-- KEYS  the sketches
-- ARGV  the ttl, then a value for each key
-- Returns the positions, from 0, of the keys that were there already.
local all, taken = {}, {}
for i = 1, #KEYS do all[2 * i - 1], all[2 * i] = KEYS[i], ARGV[1 + i] end
local fresh = call('MSETNX', unpack(all)) == 1
for i = 1, #KEYS do
  if fresh or call('MSETNX', KEYS[i], ARGV[1 + i]) == 1 then
    expire(KEYS[i], ARGV[1])
  else
    taken[#taken + 1] = i - 1
  end
end
return taken
