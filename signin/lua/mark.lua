-- Marks a user.
-- KEYS  the day and its month, or a segment
-- ARGV  the limit of a bitmap's length, the day's TTL
--
-- The keys and arguments of user.lua follow these. userOp, in scripts.go, puts that file
-- (ownKeys, allotOffset) and bitmaps.lua (mark) before this one.
local hasMonth = ownKeys == 2
local day, month, limit, ttl = KEYS[1], hasMonth and KEYS[2], ARGV[1], ARGV[2]
local offset, status = allotOffset()
if not offset then return status end
mark(day, month, offset, limit, ttl)
return 0
