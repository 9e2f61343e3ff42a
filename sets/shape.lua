-- Reads the shape of the set whose root is KEYS[1]. The scripts that follow
-- begin their reply with it, or return nil for a root that makes no sense.
local root, parts, size, changes = KEYS[1], 1, 0, 0
local head = redis.pcall('HMGET', root, 'parts', 'added', 'removed')
if type(head) == 'table' and head[1] then
  local added, removed = tonumber(head[2]), tonumber(head[3])
  parts = tonumber(head[1])
  if not (parts and added and removed) or parts < 2 then return nil end
  size, changes = added - removed, added + removed
else
  size = redis.call('SCARD', root)
end
