-- Replaces sketches of one bucket, where they still are as they were read.
-- KEYS  the seal, then the sketches
-- ARGV  the ttl, then for each sketch its old value and its new
-- Returns the positions, from 0, of the sketches that have changed.
local changed = {}
for i = 2, #KEYS do
  if call('GET', KEYS[i]) == ARGV[2 * i - 2] then
    call('SET', KEYS[i], ARGV[2 * i - 1])
    expire(KEYS[i], ARGV[1])
  else
    changed[#changed + 1] = i - 2
  end
end
call('UNLINK', KEYS[1])
return changed
