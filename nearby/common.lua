-- What all scripts of nearby begin with. Each works on one part or one home.
-- KEYS[1]  a part's GEO set, or a home's hash of unfinished moves
-- KEYS[2]  the hash of records
-- KEYS[3]  the sorted set of tombstones
-- KEYS[4]  how many of the first two keys existed after the last write
-- ARGV[1]  the stamp below which an item has expired, or 0
-- A script that takes n ops goes on with
-- ARGV[2]  the stamp below which a tombstone may be forgotten
-- ARGV[3]  n bytes: each op's rule
-- ARGV     n ids, and for a write n pairs of a place and a record
local items, gone, kept = KEYS[2], KEYS[3], KEYS[4]
local IF_NEWER, BARE, NEVER = 0, 2, 3
local call, byte, char, floor, max = redis.call, string.byte, string.char, math.floor, math.max

-- Redis frees an expired key on its main thread. So a key with more than LARGE entries
-- expires a DAY after its true end, and a script that comes between unlinks it.
local LARGE, DAY = 8000, 86400000

local function overdue(key, entries)
  if entries <= LARGE then return false end
  local ms = call('PTTL', key)
  return ms >= 0 and ms < DAY
end

-- KEYS[4] expires first and is read last, so that expiry never looks like a loss.
local existing = call('EXISTS', KEYS[1], items)
local had = tonumber(call('GET', kept) or 0)
if existing < had then
  return {err = 'LOST ' .. KEYS[1] .. ' or ' .. items .. ' was evicted or deleted'}
elseif had == 0 and overdue(items, call('HLEN', items)) then
  call('UNLINK', KEYS[1], items)
end

local function stamp(record, at)
  local a, b, c, d, e, f, g = byte(record, at, at + 6)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g
end

local function packed(n)
  local low = n % 2 ^ 24
  local high = (n - low) / 2 ^ 24
  return char(floor(high / 2 ^ 24), floor(high / 65536) % 256, floor(high / 256) % 256, high % 256, floor(low / 65536), floor(low / 256) % 256, low % 256)
end

-- Returns the time that a write gives its item, or nil if the write loses.
-- last is the item's time and removed its tombstone's; either may be absent.
local function judge(rule, time, last, removed)
  if rule ~= IF_NEWER then
    return max(time, last or removed or 0)
  elseif time >= (last or 0) and time > (removed or 0) then
    return time
  end
end

-- Returns the milliseconds until newest has fallen below horizon.
local function life(newest, horizon)
  return max(math.ceil((newest - tonumber(horizon)) / 1000), 0) + 1
end

-- Follows the writing of n tombstones, and forgets more old ones than that.
local function buried(n, newest)
  local old = math.min(call('ZCOUNT', gone, '-inf', '(' .. ARGV[2]), n + 100)
  if old > 0 then
    call('ZREMRANGEBYRANK', gone, 0, old - 1)
  end
  local ms = life(newest, ARGV[2])
  if call('ZCARD', gone) > LARGE then
    -- Its TTL does not say whether the DAY is in it, so the true end is the latest tombstone's.
    ms = life(tonumber(call('ZRANGE', gone, -1, -1, 'WITHSCORES')[2]), ARGV[2]) + DAY
  end
  call('PEXPIRE', gone, max(ms, call('PTTL', gone)))
end

-- Ends every write. newest is the latest stamp written, if any was.
local function written(newest)
  if overdue(gone, call('ZCARD', gone)) then call('UNLINK', gone) end
  local have = call('EXISTS', KEYS[1], items)
  if have == 0 then
    call('DEL', kept)
  elseif have ~= had then
    call('INCRBY', kept, have - had)
  end
  if ARGV[1] ~= '0' then
    -- KEYS[4] expires at the true end. If it is new, the records' expiry is no earlier than that.
    local ms = call('PTTL', kept)
    ms = max(life(newest or 0, ARGV[1]), ms < 0 and call('PTTL', items) or ms)
    call('PEXPIRE', kept, ms)
    if call('HLEN', items) > LARGE then ms = ms + DAY end
    call('PEXPIRE', KEYS[1], ms)
    call('PEXPIRE', items, ms)
  end
end
