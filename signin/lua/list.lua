-- Replaces a dataset's listing, if it is still the one that the caller saw and there is room for a new name.
-- KEYS     the first hash of names, then each overflow hash; see names.go
-- ARGV     the layout's id, the dataset's field, the number of its overflow hash (from 0),
--          the listing seen, the new listing, the most names
-- Returns  the listing as it then is, or nil if a hash was lost
local FIRST_HOLDS = 1000
local call = redis.call
local id, field, overflowNumber, seen, wanted, maxNames = unpack(ARGV)
local firstHash, overflowHashes = KEYS[1], {unpack(KEYS, 2)}
local ownOverflow = overflowHashes[overflowNumber + 1]

local overflows = call('HGET', firstHash, 'overflow')
if call('HGET', firstHash, 'id') ~= id or overflows and call('HGET', ownOverflow, 'id') ~= id then return false end

local hash = (overflows and not call('HGET', firstHash, field)) and ownOverflow or firstHash
local listing = call('HGET', hash, field) or ''
if listing ~= seen then return listing end

if listing == '' and overflows then
  local names = call('HLEN', firstHash) - 2 -- The fields id and overflow are no names.
  for _, other in ipairs(overflowHashes) do names = names + call('HLEN', other) - 1 end
  if names >= tonumber(maxNames) then return '' end
elseif listing == '' and call('HLEN', firstHash) > FIRST_HOLDS then
  call('HSET', firstHash, 'overflow', 'made')
  call('DEL', unpack(overflowHashes)) -- Some may be left from a layout that was lost.
  for _, other in ipairs(overflowHashes) do call('HSET', other, 'id', id) end
  hash = ownOverflow
end
call('HSET', hash, field, wanted)
return wanted
