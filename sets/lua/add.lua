-- Adds to a small set, and gives a new one its TTL in the same step.
-- KEYS     the root
-- ARGV     the TTL in milliseconds or 0, then the members
-- Returns  one status for all the members
local root, ttl, count = KEYS[1], ARGV[1], #ARGV - 1

-- A large set refuses SCARD. If anything else is wrong, parts.lua comes next and raises it.
local size = redis.pcall('SCARD', root)
if type(size) ~= 'number' then return WRONG_PART end
if size + count > SMALL_SIZE then return NO_ROOM end
redis.call('SADD', root, unpack(ARGV, 2))
if size == 0 and ttl ~= '0' then redis.call('PEXPIRE', root, ttl) end
return DONE
