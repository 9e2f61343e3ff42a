-- The start of every script of a queue. It ends the script if the layout is not the one that was opened.
-- KEYS     layout, state, stream, delayed, bodies; then the script's own
-- ARGV     the id of the layout that the caller opened; then the script's own
-- Returns  a list that starts with a status
--
-- An entry's id is <ms>-<n>: when it was added, and its number, counted from 1
-- without gaps, which makes lags exact. Its fields are
--
--   id <message id> body <bytes> [for <the one group that a requeue is for>]
local call, format = redis.call, string.format
local layoutKey, stateKey, stream, delayed, bodies = unpack(KEYS)
local OWN_KEYS, OWN_ARGS = 6, 2 -- where the script's own begin
local OK, LOST, NO_GROUP, TOO_MANY_GROUPS = 0, 1, 2, 3
local WAITING = '(waiting)' -- the consumer that has the entries in back-off

local layoutID, maxLen, maxDead = unpack(call('HMGET', layoutKey, 'id', 'max-len', 'max-dead'))
if layoutID ~= ARGV[1] then return {LOST, layoutKey} end
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local stored = call('HMGET', stateKey, 'ms', 'n', 'delayed', 'biggest', 'wakeups', 'replaying')
local state = {
  exists = stored[2],
  ms = tonumber(stored[1] or 0), n = tonumber(stored[2] or 0), -- the two parts of the last entry's id
  delayed = tonumber(stored[3] or 0), -- the number of delayed messages, which shows when their keys are lost
  biggest = tonumber(stored[4] or 0), -- no body in the stream is longer
  wakeups = tonumber(stored[5] or 0), -- see wakeConsumers
  replaying = stored[6], -- the group whose replay is under way; see continueReplay
}

-- Returns a key that must exist and does not.
local function lostKey()
  if not state.exists then return stateKey end
  if call('XLEN', stream) == 0 and call('EXISTS', stream) == 0 then return stream end
  if state.delayed == 0 then return nil end
  if call('ZCARD', delayed) == 0 then return delayed end
  if call('HLEN', bodies) == 0 then return bodies end
end

local function int(n) return format('%.0f', n) end

local function saveState()
  call('HSET', stateKey, 'ms', int(state.ms), 'n', int(state.n), 'delayed', int(state.delayed), 'biggest', int(state.biggest))
end

-- A full server lets a script write once it has deleted. Consumers use this, as they free memory.
local function allowWhenFull() call('HDEL', stateKey, '') end

-- A consumer that finds no message makes state.wakeups odd, and waking the consumers makes it
-- even again. So a busy queue publishes nothing, and a changed count shows a missed wake-up.
local function wakeConsumers()
  if state.wakeups % 2 == 1 then
    state.wakeups = call('HINCRBY', stateKey, 'wakeups', '1')
    redis.pcall('PUBLISH', stream, '') -- Where Pub/Sub is forbidden, consumers poll the count.
  end
end
