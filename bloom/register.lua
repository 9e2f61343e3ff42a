-- Adds members to the register of generations.
-- KEYS[1]    the register
-- ARGV[1]    its TTL in milliseconds, or 0
-- ARGV[2..]  the members
redis.call('SADD', KEYS[1], unpack(ARGV, 2))
if ARGV[1] ~= '0' then
  redis.call('PEXPIRE', KEYS[1], ARGV[1])
end
return 0
