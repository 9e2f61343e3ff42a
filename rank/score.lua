-- Changes up to 256 scores, in order.
-- ARGV  the TTL in milliseconds or 0; "set", "add" or "best"; then a member and
--       a number for each change
-- Unless it sets, it returns each score afterwards, or nil for a refused sum.
local ARGV, sub, char, format = ARGV, string.sub, string.char, string.format
local limit, ttl, kind = 2 ^ 53, ARGV[1], ARGV[2]
local members = {}
for i = 1, #ARGV / 2 - 1 do members[i] = ARGV[2 * i + 1] end
local writes, size, entries = open(members)
if not writes then return nil end

local run = bytes(2 ^ 48 - 1 - writes)
local scores, latest, stale, fresh, fields, n = {}, {}, {}, {}, {'', writes + 1}, 0
for i = 1, #members do
  local member, score = members[i], ARGV[2 * i + 2]
  local entry = latest[member] or entries[i + 1]
  local old = entry and sub(entry, 8, -2)
  if kind ~= 'set' then
    local was, new = old and old + 0, score + 0
    if was and kind == 'best' then
      if new < was then score, new = old, was end
    elseif was then
      -- The sum itself cannot be tested: 2^53 + 1 rounds to 2^53.
      if new > 0 and was > limit - new or new < 0 and was < -limit - new then
        score, new = old, false
      else
        new = was + new
        score = format(new * new < 2 ^ 62 and '%d' or '%.0f', new) -- The first is faster, but may have only 32 bits.
      end
    end
    scores[i] = new
  end
  if score ~= old then
    if entry then stale[#stale + 1] = entry .. member end
    entry = run .. char(256 - i) .. score .. ' '
    latest[member] = entry
    fresh[n + 1] = score
    fresh[n + 2] = entry .. member
    fields[n + 3] = member
    fields[n + 4] = entry
    n = n + 2
  end
end

if n > 0 then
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
