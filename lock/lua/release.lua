-- Ends the ticket's hold or place, and wakes those whose turn it is. See common.lua.
-- ARGV     to cancel the ticket, a random token by which a repeat of this call is known
-- Returns  HELD if it was, NOT_HELD or AGAIN
local CANCELLED_MS = '30000'
local token = begin(KEYS, ARGV)
if budget <= 0 then return AGAIN end
if cancelled and call('GET', cancelled) == token then return HELD end

local held
if owner == ticket and writes(ticket) then
  held = call('HDEL', holders, owner) == 1 -- A lone writer's deadline is the key's own TTL.
else
  local own = parse(call('HGET', holders, owner))
  held = own.mine
  if held then call('HDEL', holders, owner) end -- A full server lets a script write once it has deleted.
  if held and own.count > 1 then
    call('HSET', holders, owner, own.fence .. own.others)
    keepHolders(own.ends - now)
  end
end
if not held then leaveLine() end
if cancelled then call('SET', cancelled, held and token or '', 'PX', CANCELLED_MS) end

-- The message is the highest number in line that can now be granted.
if call('EXISTS', places) == 1 then
  local holder, reader, writer = anyHolder(), firstWaiter(readers), firstWaiter(writers)
  local turn
  if reader < writer and not (holder and holder.writes) then
    turn = math.min(writer - 1, 2 ^ 53)
  elseif writer < reader and not holder then
    turn = writer
  end
  -- Where Pub/Sub is forbidden, the waiters' polls remain.
  if turn then redis.pcall('PUBLISH', holders, int(turn)) end
end
return held and HELD or NOT_HELD
