-- Ends every script that writes. It deletes some expired items, and makes the keys expire with their last entry.
-- Returns 1 if more items may have expired, and then the columns of the reply. An action fills those that it needs.
local ITEMS_PER_SCRIPT = 128 -- as in Go, so that a run can delete as many items as it can add
local RECEIPT_LIFE = 120e6 -- twice as long as a caller keeps trying

-- Returns the milliseconds until all times in a sorted set have fallen below horizon.
local function lifeOf(key, horizon)
  local newest = tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or 0)
  return max(math.ceil((newest - horizon) / 1000), 0) + 1
end

-- Adds pairs of a time and a member to a sorted set, and deletes some members that are older than horizon.
local function rememberUntil(key, horizon, entries)
  if #entries == 0 then return end
  call('ZADD', key, unpack(entries))
  local old = min(call('ZCOUNT', key, '-inf', horizon - 1), #entries + 100)
  if old > 0 then call('ZREMRANGEBYRANK', key, 0, old - 1) end
  local ms = lifeOf(key, horizon)
  if call('ZCARD', key) > LARGE then ms = ms + DAY end
  call('PEXPIRE', key, max(ms, call('PTTL', key)))
end

commit()
callWith('ZREM', gone, revived)
rememberUntil(gone, forgetBefore, newTombstones)
rememberUntil(receipts, serverNow - RECEIPT_LIFE, newReceipts)
if isOverdue(gone, call('ZCARD', gone)) then call('UNLINK', gone) end

local expired = ttl > 0 and call('ZRANGEBYSCORE', times, '-inf', expiredBefore - 1, 'LIMIT', 0, ITEMS_PER_SCRIPT) or {}
delete(expired)

local keysLeft = call('EXISTS', unpack(dataKeys))
if keysLeft == 0 then
  call('DEL', kept)
elseif keysLeft ~= keptKeys or knownValues ~= keptValues then
  call('INCRBY', kept, 1000 * knownValues + keysLeft - keptNumber)
end
if ttl > 0 and keysLeft > 0 then
  local ms = max(lifeOf(times, expiredBefore), call('PTTL', kept))
  call('PEXPIRE', kept, ms)
  if call('HLEN', items) > LARGE then ms = ms + DAY end
  for _, key in ipairs(dataKeys) do call('PEXPIRE', key, ms) end
end
return {#expired == ITEMS_PER_SCRIPT and 1 or 0, reply.outcomes, reply.places, reply.records, reply.oldShards}
