-- Creates a group unless it exists. See common.lua.
-- KEYS  the group's due and dead
-- ARGV  the group, and '1' to start at the tail
local MAX_GROUPS = 100
local due = KEYS[OWN_KEYS]
local group, atTail = unpack(ARGV, OWN_ARGS)
if findGroup(group) then return {OK} end
if #groups() >= MAX_GROUPS then return {TOO_MANY_GROUPS, int(MAX_GROUPS)} end
call('XGROUP', 'CREATE', stream, group, atTail == '1' and format('%.0f-%.0f', state.ms, state.n) or '0-0')
call('UNLINK', due) -- One may have outlived a lost stream.
return {OK}
