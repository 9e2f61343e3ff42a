-- Returns each id's GEO score and record, empty where it has none. Keys and ops: common.lua.
local scores = call('ZMSCORE', KEYS[1], unpack(ARGV, 4))
local records, reply = call('HMGET', items, unpack(ARGV, 4)), {}
for i = 1, #ARGV[3] do
  reply[2 * i - 1], reply[2 * i] = scores[i] or '', records[i] or ''
end
return reply
