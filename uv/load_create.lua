-- Stores ready-made sketches of one bucket, where there are none yet.
-- KEYS  the seal, then the sketches
-- ARGV  the ttl, then a value for each sketch
-- Returns the positions, from 0, of the sketches that were there already.
local all, taken = {}, {}
for i = 2, #KEYS do all[2 * i - 3], all[2 * i - 2] = KEYS[i], ARGV[i] end
local fresh = call('MSETNX', unpack(all)) == 1
for i = 2, #KEYS do
  if fresh or call('MSETNX', KEYS[i], ARGV[i]) == 1 then
    expire(KEYS[i], ARGV[1])
  else
    taken[#taken + 1] = i - 2
  end
end
call('UNLINK', KEYS[1])
return taken
