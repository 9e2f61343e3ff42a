-- More helpers of acquire.lua: drawing numbers, and waiting in line.
local PLACE_MS = 1500

-- Returns the shard's next number, as text. Numbers follow the clock's microseconds, so they rise
-- even if the fence key is lost, and never fall below the key, so they rise even if the clock does not.
local function drawNumber()
  local last = math.max(tonumber(call('GET', fence) or 0) or 0, clock[1] * 1000000 + clock[2])
  local drawn = int(last + 1)
  call('SET', fence, drawn)
  return drawn
end

-- Returns the deadline of a hold, or of a place before myNumber, that conflicts with the caller's ticket.
local function conflict(myNumber)
  local holder = anyHolder()
  if holder and (holder.writes or writes(ticket)) then return holder.ends end
  local ahead, deadline = firstWaiter(writers)
  if ahead < myNumber then return deadline end
  if writes(ticket) then
    ahead, deadline = firstWaiter(readers)
    if ahead < myNumber then return deadline end
  end
end

-- Gives the ticket a place in line, or renews its place, and returns its number.
local function keepPlace(line, myNumber)
  if myNumber == math.huge then myNumber = tonumber(drawNumber()) end
  call('ZADD', line, int(myNumber), ticket)
  call('ZADD', places, int(now + PLACE_MS), ticket)
  call('PEXPIRE', line, PLACE_MS)
  call('PEXPIRE', places, PLACE_MS)
  return myNumber
end
