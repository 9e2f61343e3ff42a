-- Every script of an Index starts with this. A script works on one part or one home.
-- KEYS  the six named below, then the GEO set of each value of the indexed tag that the caller knows
-- ARGV  the number of those sets, "1" for a home, and where an item's own stamp starts in a part's record;
--       then the script's own arguments
--
-- geo       the GEO set of the items' positions
-- items     a hash of their records
-- gone      a sorted set of tombstones: the ids that were removed, by the time of their removal
-- kept      a number that shows whether a key was lost; see below
-- times     a sorted set of the ids by their time, if the index has a TTL
-- receipts  a sorted set of the tokens of recent changes of tags
local FIXED_KEYS = 6
local geo, items, gone, kept, times, receipts = unpack(KEYS, 1, FIXED_KEYS)
local moving = geo -- A home has no positions. Its first key is a hash of unfinished moves.
local knownValues, isHome, stampAt = tonumber(ARGV[1]), ARGV[2] == '1', tonumber(ARGV[3])
local valueSets = {unpack(KEYS, FIXED_KEYS + 1, FIXED_KEYS + knownValues)}
local FIRST_OWN_ARG = 4
local call, byte, find, sub = redis.call, string.byte, string.find, string.sub

-- These keys expire together, and none may be lost.
local dataKeys = {geo, items, times, unpack(valueSets)}

-- kept holds the number of data keys that the last writer left, plus 1000 for each value that it knew.
-- It expires before them and is read after them, so that expiry never looks like a loss.
local existing = call('EXISTS', unpack(dataKeys))
local keptNumber = tonumber(call('GET', kept) or 0)
local keptKeys, keptValues = keptNumber % 1000, math.floor(keptNumber / 1000)
if existing < keptKeys and knownValues >= keptValues then
  return {err = 'LOST one of ' .. table.concat(dataKeys, ', ') .. ' was evicted or deleted'}
end
