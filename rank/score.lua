-- Changes up to 256 scores, in order.
-- ARGV  the TTL in milliseconds or 0; a letter for each change: s sets, a adds,
--       b keeps the higher; then a member and a number for each change
-- Returns each member's score afterwards, or nil for a sum that was refused.
local limit = 2 ^ 53
local ttl, kinds = ARGV[1], ARGV[2]
local members = {}
for i = 1, #kinds do members[i] = ARGV[2 * i + 1] end
local writes, size, entries = open(members)
if not writes then return nil end

local run = bytes(2 ^ 48 - 1 - writes)
local scores, latest, stale, fresh, fields = {}, {}, {}, {}, {'', writes + 1}
for i, member in ipairs(members) do
  local kind, text = kinds:byte(i), ARGV[2 * i + 2]
  local entry = latest[member] or entries[i + 1]
  local old, new = entry and tonumber(entry:sub(8)), tonumber(text)
  if old and kind == 97 then -- a
    -- The sum itself cannot be tested: 2^53 + 1 rounds to 2^53.
    if new > 0 and old > limit - new or new < 0 and old < -limit - new then
      new = false
    else
      new = old + new
      text = string.format('%.0f', new)
    end
  elseif old and kind == 98 and new < old then -- b
    new = old
  end
  scores[i] = new
  if new and new ~= old then
    local stamp = run .. string.char(256 - i)
    if entry then stale[#stale + 1] = entry:sub(1, 7) .. member end
    entry = stamp .. text
    latest[member] = entry
    local n = #fresh
    fresh[n + 1], fresh[n + 2] = text, stamp .. member
    fields[n + 3], fields[n + 4] = member, entry
  end
end

if #fresh > 0 then
  -- Adding first keeps the key, and so its TTL, when its only member moves.
  redis.call('ZADD', sorted, unpack(fresh))
  if #stale > 0 then redis.call('ZREM', sorted, unpack(stale)) end
  redis.call('HSET', index, unpack(fields))
  if size == 0 and ttl ~= '0' then
    redis.call('PEXPIRE', sorted, ttl)
    redis.call('PEXPIRE', index, ttl)
  end
end
return scores
