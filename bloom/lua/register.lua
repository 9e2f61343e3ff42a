-- Adds members to the register of layers.
-- KEYS[1]  the register
-- ARGV     the TTL in milliseconds that it gets if it has none, or 0; then the members
local register, ttl = KEYS[1], ARGV[1]
redis.call('SADD', register, unpack(ARGV, 2))
if ttl ~= '0' then
  redis.call('PEXPIRE', register, ttl, 'NX')
end
return 0
