-- A script that writes is this file, then part.lua or home.lua, then the file of one action, and finish.lua.
-- It applies that action to some items, each as it was when the script began.
-- Arguments: the action's name; the caller's clock, the TTL or 0, and the life of a tombstone, in microseconds;
-- the indexed tag with each of its values, encoded as tags, in the order of their GEO sets; the number of
-- items; and then columns, each with one argument for each item. The first column holds the ids.
local LAST_FIXED_ARG = FIRST_OWN_ARG + 5
local action, hostNow, ttl, tombstoneLife, indexedTags, count = unpack(ARGV, FIRST_OWN_ARG, LAST_FIXED_ARG)
hostNow, ttl, count = tonumber(hostNow), tonumber(ttl), tonumber(count)
local max, min = math.max, math.min

local columnEnd = LAST_FIXED_ARG
local function nextColumn()
  columnEnd = columnEnd + count
  return {unpack(ARGV, columnEnd - count + 1, columnEnd)}
end
local ids = nextColumn()

-- A caller who lacks a value of the indexed tag has not named all the keys that the write may need.
if knownValues < keptValues then return 'OUTDATED' end

-- A caller whose clock is ahead of the server's must not delete items early, or stamp them late.
local clock = call('TIME')
local serverNow = tonumber(clock[1]) * 1e6 + tonumber(clock[2])
local now = min(hostNow, serverNow)
local expiredBefore = ttl > 0 and now - ttl or 0
local forgetBefore = now - tonumber(tombstoneLife)

-- Redis frees an expired key on its main thread. So a key with more than LARGE entries
-- expires a DAY after its true end, and a write that comes between unlinks it.
local LARGE, DAY = 8000, 86400000

local function isOverdue(key, entries)
  if entries <= LARGE then return false end
  local ms = call('PTTL', key)
  return ms >= 0 and ms < DAY
end

if keptNumber == 0 and isOverdue(items, call('HLEN', items)) then
  call('UNLINK', unpack(dataKeys))
end

-- Calls a command with a key and a list of arguments, unless the list is empty.
local function callWith(command, key, list)
  if #list > 0 then call(command, key, unpack(list)) end
end

local function appendPair(list, first, second)
  local n = #list
  list[n + 1], list[n + 2] = first, second
end

-- For each item: what the hash holds of it, and the time of its removal, as text. Either may be false.
local stored = call('HMGET', items, unpack(ids))
local removals = call('EXISTS', gone) == 1 and call('ZMSCORE', gone, unpack(ids)) or {}

-- finish.lua writes these: pairs of a time and an id or a token, and the ids whose tombstones go.
local newTombstones, newReceipts, revived = {}, {}, {}

-- The columns of the reply. operation.go decodes them, and has the same outcomes.
local reply = {outcomes = {}, places = {}, records = {}, oldShards = {}}
local IGNORED, APPLIED, MISSING, TOO_LONG = 0, 1, 2, 3
