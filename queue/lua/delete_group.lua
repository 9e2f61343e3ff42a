-- Takes a step of deleting a group and of trimming what was kept for it. See common.lua.
-- KEYS     the group's due and dead
-- ARGV     the group
-- Returns  OK, and 1 if more steps are needed
local due, dead = unpack(KEYS, OWN_KEYS)
local group = ARGV[OWN_ARGS]
allowWhenFull()
if findGroup(group) then
  local gone = destroyGroup(group)
  if not gone then return {OK, 1} end
end
if state.replaying == group then endReplay() end
call('UNLINK', due, dead)
call('HDEL', stateKey, 'dropped:' .. group, 'tidied:' .. group)
wakeConsumers()
return {OK, trim() and 1 or 0}
