-- Adds to a user's counter, unless the sum would not fit a word.
-- KEYS     the counter's page, and the request's key if requestTTL is not 0
-- ARGV     the amount, the request's TTL
-- Returns  the value from before as a word, and then the amount as text. A repeated request gets the first call's.
if allocated >= MAX_ALLOCATED then return POSTPONED end
local page, amount, requestTTL = KEYS[1], ARGV[1], ARGV[2]
local requestKey = requestTTL ~= '0' and KEYS[2]

if requestKey then
  local answer = call('GET', requestKey)
  if answer then return answer end
end

local offset, status = allotOffset()
if not offset then return status end
local first, last = entryAt(offset, WORD)
local before, fits = readEntry(page, first, last, WORD)
if not fits and shardLost() then return LOST end

local after, answer = unpackWord(before, 1) + tonumber(amount), before .. amount
if after >= 0 and after < 2 ^ 32 then
  writeWord(page, first, after, fits)
  if requestKey then call('SET', requestKey, answer, 'PX', requestTTL) end
end
return answer
