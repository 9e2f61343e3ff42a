-- Adds, removes or looks up members of a large set.
-- KEYS     the root, then the parts; with none, the script only reads the shape
-- ARGV     the command; the TTL in milliseconds or 0; then for each part its number, how many members follow, and those
local KEYS, ARGV, call, unpack, rep = KEYS, ARGV, redis.call, unpack, string.rep
local command, ttl = ARGV[1], ARGV[2]
local part_count = #KEYS - 1
if part_count == 0 then return reply() end

local member_count = #ARGV - 2 - 2 * part_count
if command == 'sadd' and parts > 1 and size + member_count > 2 * MEAN_SIZE * parts then
  return reply(false, rep(NO_ROOM, member_count))
end

local statuses, changed = {}, 0
local last = 2 -- This is the last argument that has been used.
for i = 2, #KEYS do
  local key, part, count, first = KEYS[i], ARGV[last + 1] + 0, ARGV[last + 2] + 0, last + 3
  last = first + count - 1
  local status = DONE
  if part < parts or part >= 2 * parts then
    status = WRONG_PART
  elseif command == 'smismember' then
    local found = call(command, key, unpack(ARGV, first, last))
    for j = 1, count do statuses[#statuses + 1] = found[j] == 1 and FOUND or DONE end
    status = nil
  elseif command == 'srem' then
    changed = changed + call(command, key, unpack(ARGV, first, last))
  else
    local had = call('SCARD', key)
    if had < FULL_SIZE then
      changed = changed + call(command, key, unpack(ARGV, first, last))
      if had == 0 and ttl ~= '0' then call('PEXPIRE', key, ttl) end
    else
      status = PART_FULL
    end
  end
  if status then statuses[#statuses + 1] = count == 1 and status or rep(status, count) end
end

local must_grow = false
if changed > 0 and command == 'sadd' then
  call('HINCRBY', root, 'added', changed)
  -- Of many concurrent callers, only the one whose members call for another part is told to make it.
  must_grow = parts_for(size + changed) > math.max(parts, parts_for(size))
elseif changed > 0 and changed < size then
  call('HINCRBY', root, 'removed', changed)
elseif changed > 0 then
  call('UNLINK', root)
end
return reply(must_grow, table.concat(statuses))
