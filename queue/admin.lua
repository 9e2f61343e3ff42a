-- Changes one group. See common.lua.
-- KEYS[5..6]  the group's due and dead
-- ARGV        2 the action, 3 group, 4 the action's argument
-- Returns     OK, and 1 if the action must be repeated to finish
local due, dead, action, group, arg = KEYS[5], KEYS[6], ARGV[2], ARGV[3], ARGV[4]
local gone = missing()
if gone then return {LOST, gone} end
local found, more = exists(group), false

if action == 'create' then
  if not found then
    local refusal = create(group, arg == 'tail' and format('%d-%d', ms, n) or '0-0')
    if refusal then return refusal end
    call('UNLINK', due) -- One may have outlived a lost stream.
  end
elseif action == 'delete' then
  call('UNLINK', due, dead)
  call('HDEL', state, 'dropped:' .. group)
  call('XGROUP', 'DESTROY', stream, group)
  more = trim()
  ring()
elseif not found then
  return {NO_GROUP}
elseif action == 'replay' then
  call('UNLINK', due)
  call('XGROUP', 'DESTROY', stream, group)
  create(group, '0-0')
  ring()
elseif action == 'dismiss' then
  overrideFull()
  local held = call('XPENDING', stream, group, '-', '+', '200', arg) or {}
  for _, p in ipairs(held) do
    call('ZADD', due, int(now), p[1])
    call('XCLAIM', stream, group, WAITING, '0', p[1], 'RETRYCOUNT', int(p[4]), 'JUSTID')
  end
  more = #held == 200
  if not more then call('XGROUP', 'DELCONSUMER', stream, group, arg) end
  ring()
else -- requeue or discard; the argument is a dead letter's entry and id
  local entry, id = string.match(arg, '^(%S+) (.*)')
  local letter = call('XRANGE', dead, entry, entry)[1]
  if letter and letter[2][2] == id then
    if action == 'requeue' then
      append(id, letter[2][4], 'for', group)
      save()
      ring()
    end
    call('XDEL', dead, entry)
  end
end
return {OK, more and 1 or 0}
