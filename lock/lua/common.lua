-- The helpers of acquire.lua, extend.lua and release.lua.
-- KEYS  the shard's fence key; the lock's holders, readers, writers and places; and
--       to acquire or cancel, the ticket's cancelled key
-- ARGV  the ticket, its owner or ''; then the script's own
--
-- A ticket starts with r or w. holders maps an owner to a record such as
--
--   1736942400000000 wQ3…:1736942410000 rZ7…:1736942412000
--   fencing number   ticket:deadline    a second hold of the same owner
local call, format = redis.call, string.format
local HELD, NOT_HELD, AGAIN, UPGRADE, TOO_DEEP = 1, 2, 3, 4, 5

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- begin sets these for the call that is being served, and returns the script's own arguments.
local fence, holders, readers, writers, places, cancelled, ticket, owner
local function begin(keys, args)
  fence, holders, readers, writers, places, cancelled = unpack(keys)
  ticket, owner = unpack(args)
  if owner == '' then owner = ticket end
  return select(3, unpack(args))
end

-- Clearing away dead tickets and reading long records draw on one budget, so that a
-- script run stays short. A call that finds it spent is told AGAIN, and comes back.
local budget = 300

local function int(n) return format('%.0f', n) end
local function writes(t) return string.sub(t, 1, 1) == 'w' end

-- Describes the holds in a record that have not run out: their count, when the last one ends,
-- and whether any writes. mine is the deadline of the caller's ticket, and others is the text of the rest.
local function parse(record)
  local live = {others = '', count = 0, ends = 0, writes = false, mine = false}
  if not record then return live end
  local others = {}
  for text, t, deadline in string.gmatch(record, '( (%w+):(%d+))') do
    deadline = tonumber(deadline)
    if deadline > now then
      live.count, live.ends = live.count + 1, math.max(live.ends, deadline)
      live.writes = live.writes or writes(t)
      if t == ticket then live.mine = deadline else others[#others + 1] = text end
    end
  end
  budget = budget - live.count / 4
  live.fence, live.others = string.match(record, '^%d+'), table.concat(others)
  return live
end

-- Makes the holders key last for at least ms.
local function keepHolders(ms)
  if call('PTTL', holders) < ms then call('PEXPIRE', holders, int(ms)) end
end

-- Stores the owner's record, in which the caller's hold lasts for at least term.
local function storeHold(own, term)
  local deadline = math.max(own.mine or 0, now + term)
  call('HSET', holders, owner, format('%s%s %s:%.0f', own.fence, own.others, ticket, deadline))
  keepHolders(math.max(own.ends, deadline) - now)
end

-- Returns any live holder. One is enough to judge by, as a writer is always alone.
-- A nil proves nothing once the budget is spent.
local function anyHolder()
  while budget > 0 do
    local found = call('HRANDFIELD', holders, '1', 'WITHVALUES')
    if not found or not found[1] then return nil end
    local live = parse(found[2])
    if live.count > 0 then return live end
    budget = budget - 1
    call('HDEL', holders, found[1])
  end
end

-- Returns the number and the deadline of the first live waiter in a line.
-- With none, or once the budget is spent, the number is infinite.
local function firstWaiter(line)
  while budget > 0 do
    local waiter, waiterNumber = unpack(call('ZRANGE', line, '0', '0', 'WITHSCORES'))
    if not waiter then break end
    local deadline = tonumber(call('ZSCORE', places, waiter) or 0)
    if deadline > now then return tonumber(waiterNumber), deadline end
    budget = budget - 1
    call('ZREM', places, waiter)
    call('ZREM', line, waiter)
  end
  return math.huge
end

local function leaveLine()
  call('ZREM', places, ticket)
  call('ZREM', writes(ticket) and writers or readers, ticket)
end
