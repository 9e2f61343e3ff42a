-- Reads the shape of the set whose root is the first key. Other scripts start with this.
-- The number of parts is 0 if the root makes no sense.
local root = KEYS[1]
local parts, size, changes = 0, 0, 0
do
  -- A small set refuses HMGET. If anything else is wrong, SCARD raises it.
  local head = redis.pcall('HMGET', root, 'parts', 'added', 'removed')
  if type(head) ~= 'table' or not head[1] then
    parts, size = 1, redis.call('SCARD', root)
  else
    local count, added, removed = tonumber(head[1]), tonumber(head[2]), tonumber(head[3])
    if count and added and removed and count > 1 then parts, size, changes = count, added - removed, added + removed end
  end
end

-- Returns how many parts a set of so many members needs.
local function parts_for(members)
  return members <= SMALL_SIZE and 1 or math.ceil(members / MEAN_SIZE)
end

-- Returns the reply of a script on a large set. See parseReply in script.go.
local function reply(must_grow, statuses)
  return {parts, size, changes, must_grow and 1 or 0, statuses or ''}
end
