-- Makes a live hold last for at least a term. See common.lua.
-- ARGV     the term in ms, or 0 only to look
-- Returns  HELD, NOT_HELD or AGAIN
local term = begin(KEYS, ARGV)
if budget <= 0 then return AGAIN end
local own = parse(call('HGET', holders, owner))
if not own.mine then return NOT_HELD end
if own.mine < now + term then
  call('HDEL', holders, owner) -- A full server lets a script write once it has deleted.
  storeHold(own, term)
end
return HELD
