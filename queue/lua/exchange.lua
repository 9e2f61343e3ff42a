-- Takes a consumer's verdicts on its messages, and hands it more. See common.lua.
-- KEYS     the sender's receipt, the group's due, the group's dead
-- ARGV     the sender's serial, group, consumer, lease in ms, most tries, messages wanted, the entries to
--          acknowledge joined by spaces; then for each other verdict: its kind, entry, try, delay and reason
-- Returns  OK, the count of wake-ups, ms until it is worth asking again; a list with a 1 for each other verdict
--          whose message is no longer the consumer's, else a 0; and a list with each message's entry, id, body and try
local receipt, due, dead = unpack(KEYS, OWN_KEYS)
local FIRST_VERDICT, VERDICT_ARGS = OWN_ARGS + 7, 5
local serial, group, consumer, lease, maxTries, want, acks = unpack(ARGV, OWN_ARGS, FIRST_VERDICT - 1)
lease, maxTries, want = tonumber(lease), tonumber(maxTries), tonumber(want)
local TIDY_MS, FORGET_MS = 30000, 600000

local notHeld, messages, taken, mayTrim = {}, {}, {}, false

-- A script stops once it has moved this many bytes of bodies.
local budget = 2 ^ 18

local function words(text)
  local list = {}
  for word in string.gmatch(text, '%S+') do list[#list + 1] = word end
  return list
end

-- Returns the consumer that has an entry and its tries so far, or nil if it is not pending.
local function holderOf(entry)
  local pending = call('XPENDING', stream, group, entry, entry, '1')[1]
  if pending then return pending[2], pending[4] end
end

-- Returns a message's id and body, and the group that it is for, or nil for fields that are no message.
local function parseMessage(fields)
  if fields[1] == 'id' and fields[3] == 'body' then return fields[2], fields[4], fields[6] end
end

local function fieldsOf(entry)
  local found = call('XRANGE', stream, entry, entry)[1]
  return found and found[2] or {}
end

local function acknowledge(...)
  call('ZREM', due, ...)
  call('XACK', stream, group, ...)
  mayTrim = true
end

local function addDeadLetter(id, body, try, reason)
  call('XADD', dead, '*', 'id', id, 'body', body, 'tries', int(try), 'reason', reason)
  if maxDead ~= '0' then
    local dropped = call('XTRIM', dead, 'MAXLEN', int(math.max(tonumber(maxDead), call('XLEN', dead) - 100)))
    if dropped > 0 then call('HINCRBY', stateKey, 'dropped:' .. group, dropped) end
  end
  budget = budget - #body
end

local function moveToDead(entry, fields, try, reason)
  local id, body = parseMessage(fields)
  if not id then
    id, body = entry, table.concat(fields, ' ', 1, math.min(#fields, 100))
    reason = 'entry ' .. entry .. ' of the stream was deleted or is not a message'
  end
  addDeadLetter(id, body, try, reason)
  acknowledge(entry)
end

local function assign(entry, to, try) call('XCLAIM', stream, group, to, '0', entry, 'RETRYCOUNT', int(try), 'JUSTID') end

local function deliver(entry, id, body, try)
  local last = #messages
  messages[last + 1], messages[last + 2], messages[last + 3], messages[last + 4] = entry, id, body, try
  taken[#taken + 1], budget = entry, budget - #body
end

-- Applies a verdict other than an acknowledgement, and reports whether the message was still the consumer's.
local function applyVerdict(kind, entry, try, delay, reason)
  local holder, tries = holderOf(entry)
  if holder ~= consumer or tries ~= tonumber(try) then return false end
  if kind == 'extend' then
    call('ZADD', due, int(now + lease), entry)
  elseif kind == 'dead' then
    moveToDead(entry, fieldsOf(entry), tries, reason)
  else -- It is to be retried, or is returned untried.
    call('ZADD', due, int(now + delay), entry)
    assign(entry, WAITING, kind == 'retry' and tries or tries - 1)
    wakeConsumers()
  end
  return true
end

-- Forgets consumers that are long gone, and gives a deadline to any pending entry that has lost its own.
-- It does so every TIDY_MS, and at once if due was evicted.
local function tidy(pendingCount)
  local field = 'tidied:' .. group
  local recent = math.abs(now - tonumber(call('HGET', stateKey, field) or 0)) < TIDY_MS
  if recent and (pendingCount == 0 or call('EXISTS', due) == 1) then return end
  call('HSET', stateKey, field, int(now))
  local forgotten = 0
  for _, info in ipairs(call('XINFO', 'CONSUMERS', stream, group)) do
    info = toMap(info)
    if info.pending == 0 and info.idle > FORGET_MS and forgotten < 500 then
      call('XGROUP', 'DELCONSUMER', stream, group, info.name)
      forgotten = forgotten + 1
    end
  end
  if pendingCount > call('ZCARD', due) then
    for _, pending in ipairs(call('XPENDING', stream, group, '-', '+', '1000')) do
      local entry, _, idle = unpack(pending)
      call('ZADD', due, 'NX', int(now + lease - idle), entry)
    end
  end
  mayTrim = true
end

-- Moves delayed messages that are due into the stream.
local function promoteDelayed()
  local moved, bytes = {}, 0
  for _, id in ipairs(call('ZRANGEBYSCORE', delayed, '-inf', int(now), 'LIMIT', '0', '128')) do
    if bytes >= budget then break end
    local body = call('HGET', bodies, id)
    if body then append(id, body) else addDeadLetter(id, '', 0, 'the body of the delayed message was deleted') end
    moved[#moved + 1], bytes = id, bytes + #(body or '')
  end
  if #moved == 0 then return end
  call('HDEL', bodies, unpack(moved))
  call('ZREMRANGEBYRANK', delayed, '0', int(#moved - 1))
  state.delayed = call('ZCARD', delayed)
  saveState()
end

-- Delivers the messages whose lease or back-off has ended.
local function takeOverdue()
  for _, entry in ipairs(call('ZRANGEBYSCORE', due, '-inf', int(now), 'LIMIT', '0', int(want))) do
    if budget <= 0 then return end
    local fields, holder, tries = fieldsOf(entry), holderOf(entry)
    local id, body = parseMessage(fields)
    if not holder then
      call('ZREM', due, entry)
    elseif not id or tries >= maxTries and holder ~= WAITING then
      moveToDead(entry, fields, tries, 'the lease of consumer ' .. holder .. ' ran out')
    else
      assign(entry, consumer, tries + 1)
      deliver(entry, id, body, tries + 1)
    end
  end
end

-- Delivers new messages, and reports whether the stream has no more. A body's size is
-- not known before it is read, so where some are big it reads a few at a time.
local function takeNew()
  local left = want - #taken
  while left > 0 and budget > 0 do
    local count = math.min(left, math.ceil(budget / (state.biggest + 1)))
    local streams = call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', int(count), 'STREAMS', stream, '>')
    local found = streams and streams[1] and streams[1][2] or {}
    for _, item in ipairs(found) do
      local entry, fields = item[1], item[2]
      local id, body, onlyFor = parseMessage(fields)
      if not id then
        moveToDead(entry, fields, 0)
      elseif onlyFor and onlyFor ~= group then
        budget = budget - #body
        acknowledge(entry)
      else
        deliver(entry, id, body, 1)
      end
    end
    if #found < count then return true end
    left = left - count
  end
  return false
end

-- Delivers the messages of a run whose reply was lost again, at no cost in tries.
local function takeAgain(entries)
  for _, entry in ipairs(entries) do
    local holder, tries = holderOf(entry)
    local id, body = parseMessage(fieldsOf(entry))
    if holder == consumer and id then deliver(entry, id, body, tries) end
  end
end

local function startLeases()
  local scored, ends = {}, int(now + lease)
  for i, entry in ipairs(taken) do scored[2 * i - 1], scored[2 * i] = ends, entry end
  call('ZADD', due, unpack(scored))
end

local function earliest(key) return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2] or 2 ^ 53) end

-- The exchange itself.
allowWhenFull()
if state.replaying then continueReplay() end
if state.replaying == group then return {OK, 0, 0, notHeld, messages} end -- The replay overrules the verdicts.
local info = findGroup(group)
if not info then return {NO_GROUP} end
if want > 0 then tidy(info.pending) end

-- An acknowledgement counts whoever has the message by now, as the work is done.
if acks ~= '' then acknowledge(unpack(words(acks))) end
for first = FIRST_VERDICT, #ARGV, VERDICT_ARGS do
  local held = applyVerdict(unpack(ARGV, first, first + VERDICT_ARGS - 1))
  table.insert(notHeld, held and 0 or 1)
end

local idle, earlierRun = false, want > 0 and readReceipt(receipt, serial)
if earlierRun then
  takeAgain(words(earlierRun))
elseif want > 0 then
  if state.delayed > 0 then promoteDelayed() end
  takeOverdue()
  idle = takeNew()
  if #taken > 0 then writeReceipt(receipt, serial, table.concat(taken, ' ')) end
end
if #taken > 0 then startLeases() end

local wait, moreToTrim = 0, false
if mayTrim or idle then moreToTrim = trim() end
if moreToTrim or state.replaying then
  wakeConsumers() -- Idle consumers go on with the work that is left.
elseif idle then
  if state.wakeups % 2 == 0 then state.wakeups = call('HINCRBY', stateKey, 'wakeups', '1') end
  local soonest = math.min(now + TIDY_MS, earliest(due))
  if state.delayed > 0 then soonest = math.min(soonest, earliest(delayed)) end
  wait = math.max(soonest - now, 0)
end
return {OK, state.wakeups, wait, notHeld, messages}
