-- Takes a consumer's verdicts on its messages, and hands it more. See common.lua.
-- KEYS[5..7]  the sender's receipt, the group's due, the group's dead
-- ARGV        2 the sender's serial, 3 group, 4 consumer, 5 lease in ms, 6 most tries,
--             7 messages wanted, 8 flags (c create the group, t tidy it), 9 a count, that many
--             entries to acknowledge; then for each other verdict: its kind, entry, try, delay, reason
-- Returns     OK, the bell, ms until more may be due or -1, the entries that are no longer
--             the consumer's; then for each message: entry, id, body, try
local due, dead = KEYS[6], KEYS[7]
local group, consumer, lease, tries = ARGV[3], ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6])
local want, flags, acks = tonumber(ARGV[7]), ARGV[8], tonumber(ARGV[9])
local gone = missing()
if gone then return {LOST, gone} end
overrideFull()
if not exists(group) then
  if not string.find(flags, 'c') then return {NO_GROUP} end
  local refusal = create(group, '0-0')
  if refusal then return refusal end
end

local reply, taken, settled = {OK, 0, 0, {}}, {}, false

-- A script stops once it has moved this many bytes. A body's size is not known
-- before it is read, so where some are big it reads a few at a time.
local budget = 2 ^ 18
local step = math.ceil(budget / (biggest + 1))

local function pending(entry) return call('XPENDING', stream, group, entry, entry, '1')[1] end

local function fields(entry)
  local found = call('XRANGE', stream, entry, entry)[1]
  return found and found[2] or {}
end

local function sound(f) return f[1] == 'id' and f[3] == 'body' end

local function settle(...)
  call('ZREM', due, ...)
  call('XACK', stream, group, ...)
  settled = true
end

local function bury(entry, f, try, reason)
  if not sound(f) then
    reason = 'entry ' .. entry .. ' of the stream was deleted or is not a message'
    f = {'id', entry, 'body', table.concat(f, ' ', 1, math.min(#f, 100))}
  end
  call('XADD', dead, '*', 'id', f[2], 'body', f[4], 'tries', int(try), 'reason', reason)
  if limits[3] ~= '0' then
    local dropped = call('XTRIM', dead, 'MAXLEN', int(math.max(tonumber(limits[3]), call('XLEN', dead) - 100)))
    if dropped > 0 then call('HINCRBY', state, 'dropped:' .. group, dropped) end
  end
  budget = budget - #f[4]
  settle(entry)
end

local function assign(entry, to, try) call('XCLAIM', stream, group, to, '0', entry, 'RETRYCOUNT', int(try), 'JUSTID') end

local function deliver(entry, f, try)
  local i = #reply
  reply[i + 1], reply[i + 2], reply[i + 3], reply[i + 4] = entry, f[2], f[4], try
  taken[#taken + 1], budget = entry, budget - #f[4]
end

-- Work that is done is done, whoever has the message by now.
if acks > 0 then settle(unpack(ARGV, 10, 9 + acks)) end

for i = 10 + acks, #ARGV, 5 do
  local kind, entry, try = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2])
  local p = pending(entry)
  if not p or p[2] ~= consumer or p[4] ~= try then
    table.insert(reply[4], entry)
  elseif kind == 'extend' then
    call('ZADD', due, int(now + lease), entry)
  elseif kind == 'fail' and try >= tries then
    bury(entry, fields(entry), try, ARGV[i + 4])
  else -- It failed, or is returned untried.
    call('ZADD', due, int(now + ARGV[i + 3]), entry)
    assign(entry, WAITING, kind == 'fail' and try or try - 1)
    ring()
  end
end

-- Forgets consumers that are long gone, and mends due if it was evicted.
if string.find(flags, 't') then
  local count = 0
  for _, c in ipairs(call('XINFO', 'CONSUMERS', stream, group)) do
    c = map(c)
    count = count + c.pending
    if c.pending == 0 and c.idle > 600000 then call('XGROUP', 'DELCONSUMER', stream, group, c.name) end
  end
  if count > call('ZCARD', due) then
    for _, p in ipairs(call('XPENDING', stream, group, '-', '+', '1000')) do
      call('ZADD', due, 'NX', int(now + lease - p[3]), p[1])
    end
  end
  settled = true
end

local function promote()
  local count, bytes = 0, 0
  while count < 128 and bytes < budget do
    local ripe = call('ZRANGEBYSCORE', delayed, '-inf', int(now), 'LIMIT', '0', int(math.min(step, 128)))
    if #ripe == 0 then return end
    for _, message in ipairs(ripe) do
      local space = string.find(message, ' ', 1, true)
      append(string.sub(message, 1, space - 1), string.sub(message, space + 1))
      count, bytes = count + 1, bytes + #message
    end
    call('ZREMRANGEBYRANK', delayed, '0', int(#ripe - 1))
    delays = call('ZCARD', delayed)
    save()
  end
end

local function reclaim()
  for _, entry in ipairs(call('ZRANGEBYSCORE', due, '-inf', int(now), 'LIMIT', '0', int(want))) do
    if budget <= 0 then return end
    local p, f = pending(entry), fields(entry)
    if not p then
      call('ZREM', due, entry)
    elseif not sound(f) or p[4] >= tries and p[2] ~= WAITING then
      bury(entry, f, p[4], 'the lease of consumer ' .. p[2] .. ' ran out')
    else
      assign(entry, consumer, p[4] + 1)
      deliver(entry, f, p[4] + 1)
    end
  end
end

-- Reports whether the stream has no more.
local function read()
  local left = want - #taken
  while left > 0 and budget > 0 do
    local count = math.min(left, step)
    local found = call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', int(count), 'STREAMS', stream, '>')
    found = found and found[1] and found[1][2] or {}
    for _, e in ipairs(found) do
      local entry, f = e[1], e[2]
      if not sound(f) then
        bury(entry, f, 0)
      elseif f[6] and f[6] ~= group then
        budget = budget - #f[4]
        settle(entry)
      else
        deliver(entry, f, 1)
      end
    end
    if #found < count then return true end
    left = left - count
  end
end

local function earliest(key) return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2] or 2 ^ 53) end

local idle = false
local earlier = want > 0 and receipt(KEYS[5], ARGV[2])
if earlier then -- The reply was lost: the same messages again, at no cost in tries.
  for entry in string.gmatch(earlier, '%S+') do
    local p, f = pending(entry), fields(entry)
    if p and p[2] == consumer and sound(f) then deliver(entry, f, p[4]) end
  end
elseif want > 0 then
  if delays > 0 then promote() end
  reclaim()
  idle = read()
  if #taken > 0 then call('SET', KEYS[5], ARGV[2] .. ' ' .. table.concat(taken, ' '), 'PX', RECEIPT_MS) end
end
if #taken > 0 then
  local scored, ends = {}, int(now + lease)
  for i, entry in ipairs(taken) do scored[2 * i - 1], scored[2 * i] = ends, entry end
  call('ZADD', due, unpack(scored))
end

local more = (settled or idle) and trim()
if more then
  ring() -- Idle consumers go on with it.
elseif idle then
  if bell % 2 == 0 then bell = call('HINCRBY', state, 'bell', '1') end
  local soonest = math.min(earliest(due), delays > 0 and earliest(delayed) or 2 ^ 53)
  reply[2], reply[3] = bell, soonest == 2 ^ 53 and -1 or math.max(soonest - now, 0)
end
return reply
