-- Grants the ticket, or keeps its place in line. See common.lua.
-- ARGV     the term in ms, and the number in line: 0 for a newcomer, -1 for a caller who will not wait
-- Returns  HELD, the fencing number, the owner's holds
--          NOT_HELD, the number in line, ms until what blocks it runs out
--          TOO_DEEP, the limit; or UPGRADE; or AGAIN
local MAX_HOLDS = 256
local term, number = begin(KEYS, ARGV)
if call('EXISTS', holders, places, cancelled) == 0 then
  local drawn = drawNumber()
  call('HSET', holders, owner, format('%s %s:%.0f', drawn, ticket, now + term))
  call('PEXPIRE', holders, term)
  return {HELD, tonumber(drawn), 1}
end
if budget <= 0 then return {AGAIN} end
if call('EXISTS', cancelled) == 1 then return {AGAIN} end -- The caller has gone, so nobody reads this.

-- The caller's own ticket is found here when a reply was lost.
local own = parse(call('HGET', holders, owner))
if own.count == 0 then
  local line = writes(ticket) and writers or readers
  -- A waiter whose place ran out in a pause gets its old number back. A newcomer is behind everybody.
  local myNumber = tonumber(number)
  if myNumber <= 0 then myNumber = tonumber(call('ZSCORE', line, ticket) or 0) end
  if myNumber == 0 then myNumber = math.huge end

  local blockedUntil = conflict(myNumber)
  if blockedUntil then
    return {NOT_HELD, number == '-1' and 0 or keepPlace(line, myNumber), blockedUntil - now}
  end
  if budget <= 0 then return {AGAIN} end
  own.fence = drawNumber()
elseif writes(ticket) and not own.writes then
  return {UPGRADE}
elseif own.count >= MAX_HOLDS and not own.mine then
  return {TOO_DEEP, MAX_HOLDS}
end
leaveLine()
storeHold(own, term)
return {HELD, tonumber(own.fence), own.count + (own.mine and 0 or 1)}
