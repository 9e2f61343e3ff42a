-- Grants each ticket, or keeps its place in line. See common.lua for keys and arguments.
-- The number in line is 0 for a newcomer, and -1 for a caller who will not wait.
-- Returns  HELD, the fencing number, the owner's holds
--          NOT_HELD, the number in line, ms until what blocks it runs out
local PLACE_MS, MAX_HOLDS = 1500, 256

-- Numbers follow the clock's microseconds, so they rise even if the fence key is
-- lost, and never fall below the key, so they rise even if the clock does not.
local stored = math.max(tonumber(call('GET', KEYS[1]) or 0) or 0, clock[1] * 1000000 + clock[2])
local last = stored
local function draw()
  last = last + 1
  return last
end

-- Returns the deadline of a hold or a place that conflicts with the caller's ticket.
local function blocker(mine)
  local h = holder()
  if h and (h.writes or writes(ticket)) then return h.ends end
  local ahead, deadline = first(writers)
  if ahead < mine then return deadline end
  if writes(ticket) then
    ahead, deadline = first(readers)
    if ahead < mine then return deadline end
  end
end

local function wait(line, mine)
  if mine == math.huge then mine = draw() end
  call('ZADD', line, format('%d', mine), ticket)
  call('ZADD', places, format('%d', now + PLACE_MS), ticket)
  call('PEXPIRE', line, PLACE_MS)
  call('PEXPIRE', places, PLACE_MS)
  return mine
end

local replies = each(function()
  if call('EXISTS', holders, places) == 0 then
    call('HSET', holders, owner, format('%d %s:%d', draw(), ticket, now + term))
    call('PEXPIRE', holders, term)
    return HELD, last, 1
  end

  -- The caller's own ticket is found here when a reply was lost.
  local own = parse(call('HGET', holders, owner))
  if own.count == 0 then
    -- A waiter whose place ran out in a pause gets its old number back.
    local line = writes(ticket) and writers or readers
    local mine = tonumber(number) > 0 and tonumber(number) or tonumber(call('ZSCORE', line, ticket) or 0)
    if mine == 0 then mine = math.huge end
    local deadline = blocker(mine)
    if deadline then
      return NOT_HELD, number == '-1' and 0 or wait(line, mine), deadline - now
    end
    own.fence = format('%d', draw())
  elseif writes(ticket) and not own.writes then
    return UPGRADE
  elseif own.count >= MAX_HOLDS and not own.mine then
    return TOO_DEEP, MAX_HOLDS
  end
  leave(ticket)
  hold(own)
  keep(holders, term)
  return HELD, tonumber(own.fence), own.count + (own.mine and 0 or 1)
end)
if last > stored then call('SET', KEYS[1], format('%d', last)) end
return replies
