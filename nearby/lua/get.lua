-- Reads the items whose ids are its arguments. The reply has the shape of finish.lua's.
local PLACE_SIZE = 9 -- as in home.lua
local ids = {unpack(ARGV, FIRST_OWN_ARG)}
local records = call('HMGET', items, unpack(ids))
if not isHome then return {0, {}, call('ZMSCORE', geo, unpack(ids)), records} end

local places = {}
for i, value in ipairs(records) do places[i] = value and sub(value, -PLACE_SIZE) end
return {0, {}, places, records, call('HMGET', moving, unpack(ids))}
