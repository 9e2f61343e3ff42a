-- Ends each ticket's hold or place, and calls those whose turn it is.
-- See common.lua for keys and arguments. Returns HELD if it was, or NOT_HELD.

-- Publishes the highest number in line that can now be granted.
local function announce()
  local h = holder()
  if h and h.writes then return end
  local reader, writer = first(readers), first(writers)
  if reader < writer then
    call('PUBLISH', holders, format('%d', math.min(writer - 1, 2 ^ 53)))
  elseif writer < reader and not h then
    call('PUBLISH', holders, format('%d', writer))
  end
end

-- Reports whether the ticket was a live hold.
local function drop()
  -- A lone writer's deadline is the key's own TTL.
  if owner == ticket and writes(ticket) then return call('HDEL', holders, owner) == 1 end
  local own = parse(call('HGET', holders, owner))
  if not own.mine then return false end
  call('HDEL', holders, owner) -- A full server lets a script write once it has deleted.
  if own.count > 1 then
    call('HSET', holders, owner, own.fence .. own.others)
    keep(holders, format('%d', own.ends - now))
  end
  return true
end

return each(function()
  local held = drop()
  if not held then leave(ticket) end
  -- If this fails, as where Pub/Sub is forbidden, the waiters' polls remain.
  if call('EXISTS', places) == 1 then pcall(announce) end
  return held and HELD or NOT_HELD
end)
