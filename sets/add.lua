-- Adds to a small set, and gives a new one its TTL in the same step.
-- ARGV  the TTL in milliseconds or 0, then the members
-- Returns 0 when done, nil if the set is large, or the size that it has no room for.
local size = redis.pcall('SCARD', KEYS[1])
if type(size) ~= 'number' then return nil end
if size + #ARGV - 1 > 512 then return size + #ARGV - 1 end
redis.call('SADD', KEYS[1], unpack(ARGV, 2))
if size == 0 and ARGV[1] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return 0
