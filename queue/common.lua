-- Shared by the queue's scripts.
-- KEYS[1..4]  layout, state, stream, delayed
-- ARGV[1]     the id of the layout that the caller opened
-- Returns     a list that starts with a status
--
-- An entry's id is <ms>-<n>: when it was added, and its number, counted from 1
-- without gaps, which makes lags exact. Its fields are
--
--   id <message id> body <bytes> [for <the one group that a requeue is for>]
local call, format = redis.call, string.format
local layout, state, stream, delayed = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local OK, LOST, NO_GROUP, TOO_MANY_GROUPS = 0, 1, 2, 3
local MAX_GROUPS, TRIM_STEP, RECEIPT_MS = 100, 2000, '3600000'
local WAITING = '(waiting)' -- the consumer that has the entries in back-off

local limits = call('HMGET', layout, 'id', 'max-len', 'max-dead')
if limits[1] ~= ARGV[1] then return {LOST, layout} end
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local s = call('HMGET', state, 'ms', 'n', 'delayed', 'biggest', 'bell')
local ms, n, delays, biggest, bell = tonumber(s[1] or 0), tonumber(s[2] or 0), tonumber(s[3] or 0), tonumber(s[4] or 0), tonumber(s[5] or 0)

local function int(x) return format('%d', x) end
local function numberOf(entry) return tonumber(string.match(entry, '%d+$')) end

local function before(a, b)
  local ams, bms = tonumber(string.match(a, '^%d+')), tonumber(string.match(b, '^%d+'))
  return ams < bms or ams == bms and numberOf(a) < numberOf(b)
end

local function map(pairsList)
  local t = {}
  for i = 1, #pairsList, 2 do t[pairsList[i]] = pairsList[i + 1] end
  return t
end

-- Returns a key that must exist and does not.
local function missing()
  if not s[2] then return state end
  if call('XLEN', stream) == 0 and call('EXISTS', stream) == 0 then return stream end
  if delays > 0 and call('ZCARD', delayed) == 0 then return delayed end
end

-- A full server lets a script write once it has deleted. Consumers use this: they free memory.
local function overrideFull() call('HDEL', state, '') end

local function save()
  call('HSET', state, 'ms', int(ms), 'n', int(n), 'delayed', int(delays), 'biggest', int(biggest))
end

-- Adds an entry. save must follow.
local function append(id, body, ...)
  ms, n, biggest = math.max(ms, now), n + 1, math.max(biggest, #body)
  call('XADD', stream, format('%d-%d', ms, n), 'id', id, 'body', body, ...)
end

-- The bell is odd while some consumer waits, so a busy queue publishes nothing.
local function ring()
  if bell % 2 == 1 then
    bell = call('HINCRBY', state, 'bell', '1')
    redis.pcall('PUBLISH', stream, '')
  end
end

local function groups()
  local all = call('XINFO', 'GROUPS', stream)
  for i = 1, #all do all[i] = map(all[i]) end
  return all
end

local function exists(group)
  for _, g in ipairs(groups()) do
    if g.name == group then return true end
  end
end

local function create(group, start)
  if #groups() >= MAX_GROUPS then return {TOO_MANY_GROUPS, int(MAX_GROUPS)} end
  call('XGROUP', 'CREATE', stream, group, start)
end

-- Returns the lowest id that some group still needs, and that group.
local function needed()
  local lowest, slowest
  for _, g in ipairs(groups()) do
    local id = g['last-delivered-id']
    if g.pending > 0 then
      id = call('XPENDING', stream, g.name, '-', '+', '1')[1][1]
    else
      id = format('%s-%d', string.match(id, '^%d+'), numberOf(id) + 1)
    end
    if not lowest or before(id, lowest) then lowest, slowest = id, g.name end
  end
  return lowest, slowest
end

-- Removes a step's worth of what all groups have acknowledged, and reports whether there is more.
local function trim()
  local lowest = needed()
  if not lowest then return false end
  local length = call('XLEN', stream)
  if length - (n + 1 - numberOf(lowest)) > TRIM_STEP then
    if call('XTRIM', stream, 'MINID', '~', lowest, 'LIMIT', TRIM_STEP) > 0 then return true end
  end
  if call('XTRIM', stream, 'MINID', lowest) == length and delays == 0 and biggest > 4096 then
    biggest = 0
    save()
  end
  return false
end

-- A sender numbers its scripts, and has one under way at a time. So a receipt
-- with this number or a later one means that this script has run before.
local function receipt(key, serial)
  local done, outcome = string.match(call('GET', key) or '', '^(%d+) (.*)')
  if done and tonumber(done) >= tonumber(serial) then return done == serial and outcome or '' end
end
