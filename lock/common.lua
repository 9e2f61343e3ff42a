-- Shared by the scripts, each of which serves many calls on one shard.
-- KEYS     the shard's fence; then for each call: holders, readers, writers, places
-- ARGV     for each call: ticket, owner, term in ms, number in line
-- Returns  for each call: a status or an error's text, and two numbers
--
-- A ticket starts with r or w. holders maps an owner to a record such as
--
--   1736942400000000 wQ3…:1736942410000 rZ7…:1736942412000
--   fencing number   ticket:deadline    a second hold of the same owner
local call, format = redis.call, string.format
local HELD, NOT_HELD, AGAIN, UPGRADE, TOO_DEEP = 1, 2, 3, 4, 5

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local holders, readers, writers, places, ticket, owner, term, number

-- Clearing away the dead and reading long records are rationed, so that a script
-- stays short. A call that finds the ration spent is told AGAIN, and comes back.
local chores = 300
local function chore()
  chores = chores - 1
  if chores < 0 then error('again', 0) end
end

local function writes(t) return string.byte(t) == 119 end

-- Returns what is alive in a record: mine is the deadline of the caller's
-- ticket, and others is the text of the rest.
local function parse(record)
  local r = {others = '', count = 0, ends = 0, writes = false, mine = false}
  if not record then return r end
  local others = {}
  for text, t, deadline in string.gmatch(record, '( (%w+):(%d+))') do
    deadline = tonumber(deadline)
    if deadline > now then
      r.count, r.ends, r.writes = r.count + 1, math.max(r.ends, deadline), r.writes or writes(t)
      if t == ticket then r.mine = deadline else others[#others + 1] = text end
    end
  end
  chores = chores - r.count / 4
  r.fence, r.others = string.match(record, '^%d+'), table.concat(others)
  return r
end

local function keep(key, ms)
  if call('PTTL', key) < tonumber(ms) then call('PEXPIRE', key, ms) end
end

-- Makes the caller's hold last for its term at least.
local function hold(own)
  local deadline = math.max(own.mine or 0, now + term)
  call('HSET', holders, owner, format('%s%s %s:%d', own.fence, own.others, ticket, deadline))
end

-- Returns any live holder. One tells all: a writer is always alone.
local function holder()
  while true do
    local found = call('HRANDFIELD', holders, '1', 'WITHVALUES')
    if not found or not found[1] then return nil end
    local r = parse(found[2])
    if r.count > 0 then return r end
    chore()
    call('HDEL', holders, found[1])
  end
end

local function leave(t)
  call('ZREM', places, t)
  return call('ZREM', writes(t) and writers or readers, t)
end

-- Returns the number and the deadline of the first live waiter in a line.
local function first(line)
  while true do
    local head = call('ZRANGE', line, '0', '0', 'WITHSCORES')
    if not head[1] then return math.huge end
    local deadline = tonumber(call('ZSCORE', places, head[1]) or 0)
    if deadline > now then return tonumber(head[2]), deadline end
    chore()
    call('ZREM', places, head[1])
    call('ZREM', line, head[1])
  end
end

-- Runs serve for each call. One name's failure leaves the others alone.
local function each(serve)
  local replies, n = {}, 0
  for i = 0, #ARGV - 4, 4 do
    holders, readers, writers, places = KEYS[i + 2], KEYS[i + 3], KEYS[i + 4], KEYS[i + 5]
    ticket, owner, term, number = ARGV[i + 1], ARGV[i + 2], ARGV[i + 3], ARGV[i + 4]
    if owner == '' then owner = ticket end
    local ok, status, a, b = true, AGAIN, 0, 0
    if chores > 0 then ok, status, a, b = pcall(serve) end
    if not ok then
      status = type(status) == 'table' and status.err or tostring(status)
      if string.sub(status, -5) == 'again' then status = AGAIN end
    end
    replies[n + 1], replies[n + 2], replies[n + 3], n = status, a or 0, b or 0, n + 3
  end
  return replies
end
