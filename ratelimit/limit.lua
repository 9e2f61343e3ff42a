-- Decides calls of one cost for several keys. Times are microseconds.
-- KEYS  for each key, the state of each rule
-- ARGV  '1' to spend or '0' to look; the cost; a byte for each key, its number of calls;
--       then for each rule   'w', n, period, 0, 0, 0
--                       or   'b', n, the time to gain the cost, the time to fill,
--       where a bucket's time is two numbers: whole microseconds, and n-ths of one.
-- Returns for each key the calls granted (or minus the number of a rule whose state
-- cannot be read), the wait for one more, and for each rule two numbers, what is in use:
-- a window's permits and 0, or the time that a bucket needs to fill.
local KEYS, ARGV, call, tonumber, match, format = KEYS, ARGV, redis.call, tonumber, string.match, string.format
local spend, cost = ARGV[1] == '1', tonumber(ARGV[2])
local time = call('TIME')
local now = time[1] * 1000000 + time[2]

-- Rounds up, so that no state is forgotten early.
local function millis(micros) return format('%d', math.ceil(micros / 1000)) end

-- Each kind of rule r has three steps. read(r, key, calls) returns how many of the
-- calls fit, or nil. take(r, calls) spends. wait(r) says when one more call will fit.

local bucket = {}

local function plusCost(r, whole, fraction)
  whole, fraction = whole + r[2], fraction + r[3]
  if fraction >= r[1] then return whole + 1, fraction - r[1] end
  return whole, fraction
end

local function overdraft(r, whole, fraction) return whole - r[4] + (fraction > r[5] and 1 or 0) end

function bucket.read(r, key, calls)
  local state, whole, fraction = redis.pcall('GET', key), 0, 0
  if state then
    if type(state) ~= 'string' then return nil end
    local full, part = match(state, '^(%d+) (%d+)$')
    if not full then return nil end
    if full - now >= 0 then whole, fraction = full - now, math.min(part + 0, r[1] - 1) end
  end
  r.key, r.used, r.fraction = key, whole, fraction
  for fit = 0, calls - 1 do
    whole, fraction = plusCost(r, whole, fraction)
    if overdraft(r, whole, fraction) > 0 then return fit end
  end
  return calls
end

function bucket.take(r, calls)
  for _ = 1, calls do r.used, r.fraction = plusCost(r, r.used, r.fraction) end
  call('SET', r.key, format('%d %d', now + r.used, r.fraction), 'PX', millis(r.used + (r.fraction > 0 and 1 or 0)))
end

function bucket.wait(r) return overdraft(r, plusCost(r, r.used, r.fraction)) end

-- A window numbers its permits, so the use between two grants is a subtraction.
local window, wrap = {}, 2 ^ 50

local function grant(key, index)
  local at, from, to = match(call('LINDEX', key, index) or '', '^(%d+) (%d+) (%d+)$')
  return at and tonumber(at) or math.huge, from, to
end

-- Finds the first grant that is later than since and, if need is given, frees that
-- many permits. It doubles its step and then halves it: the answer is mostly the first.
local function search(r, since, need)
  local low, high, index, found, first = 0, nil, 0, nil, nil
  while low ~= high do
    local at, from, to = grant(r.key, index)
    if at > since and (not need or not to or (to - r.from) % wrap >= need) then
      high, found, first = index, at, from
    else
      low = index + 1
    end
    index = high and math.floor((low + high) / 2) or 2 * low
  end
  return high, found, first
end

function window.read(r, key, calls)
  local state = redis.pcall('LINDEX', key, '-1')
  r.key, r.used, r.fraction, r.old, r.latest, r.from, r.to = key, 0, 0, 0, now, 0, 0
  if state then
    if type(state) ~= 'string' then return nil end
    local at, to = match(state, '^(%d+) %d+ (%d+)$')
    if not at then return nil end
    local old, _, from = search(r, now - r[2])
    r.old, r.latest, r.from, r.to = old, math.max(now, at + 0), (from or to) + 0, to + 0
    r.used = (r.to - r.from) % wrap
  end
  if r.used + calls * cost <= r[1] then return calls end
  return r.used < r[1] and math.floor((r[1] - r.used) / cost) or 0
end

function window.take(r, calls)
  -- r.latest keeps the list in order when a failover turns the clock back.
  call('RPUSH', r.key, format('%d %d %d', r.latest, r.to, (r.to + calls * cost) % wrap))
  if r.old > 0 then call('LTRIM', r.key, r.old, '-1') end
  call('PEXPIRE', r.key, millis(r.latest - now + r[2]))
  r.used = r.used + calls * cost
end

function window.wait(r)
  local need = r.used + cost - r[1]
  if need <= 0 then return 0 end
  local _, at = search(r, now - r[2], need)
  return at + r[2] - now
end

local rules = {}
for a = 4, #ARGV, 6 do
  local r = {kind = ARGV[a] == 'w' and window or bucket, used = 0, fraction = 0}
  for i = 1, 5 do r[i] = tonumber(ARGV[a + i]) end
  rules[#rules + 1] = r
end

local reply, n = {}, 0
for i = 1, #ARGV[3] do
  local calls = spend and string.byte(ARGV[3], i) or 1
  local granted = calls
  for j = 1, #rules do
    local r = rules[j]
    local fit = r.kind.read(r, KEYS[(i - 1) * #rules + j], calls)
    granted = math.min(granted, fit or -j)
  end
  reply[n + 1], reply[n + 2] = granted, 0
  for j = 1, #rules do
    local r = rules[j]
    if spend and granted > 0 then r.kind.take(r, granted) end
    if granted >= 0 and granted < calls then reply[n + 2] = math.max(reply[n + 2], r.kind.wait(r)) end
    reply[n + 1 + 2 * j], reply[n + 2 + 2 * j] = r.used, r.fraction
  end
  n = n + 2 + 2 * #rules
end
return reply
