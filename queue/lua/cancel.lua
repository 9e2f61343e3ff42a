-- Removes a delayed message. See common.lua.
-- ARGV     the message's id
-- Returns  OK, and 1 if it was removed
local id = ARGV[OWN_ARGS]
local removed = call('ZREM', delayed, id)
if removed == 0 then return {OK, 0} end
call('HDEL', bodies, id)
call('HINCRBY', stateKey, 'delayed', '-1')
return {OK, 1}
