-- Adds one batch of a load's views to a shard's tables, unless the batch has a receipt.
-- A batch is either some pages or the site. A receipt is the visits' digest, followed by
-- the outcomes if any page went to "other".
-- KEYS     the receipts, the calendar, the token, the leaders, the day's table, and perhaps the hour's
-- ARGV     the cap, the day, the ttl, the receipt's name, the digest; the labels; their views
-- Returns  an outcome for each label, or '!' if the receipt has another digest
local KEPT, OTHER, DROPPED = 'k', 'o', 'd'
local receipts, calendar, token, leaders, day_table, hour_table = unpack(KEYS)
local cap, day, ttl, receipt_name, digest = unpack(ARGV, 1, 5)
local count = (#ARGV - 5) / 2
local labels, views = {unpack(ARGV, 6, 5 + count)}, {unpack(ARGV, 6 + count)}
local is_site = labels[1] == 'site'

local day_views = call('HMGET', day_table, unpack(labels))
local hour_views = hour_table and call('HMGET', hour_table, unpack(labels))
local outcomes = {}

local receipt = call('HGET', receipts, receipt_name)
if receipt then
  if string.sub(receipt, 1, #digest) ~= digest then return '!' end
  for i = 1, count do
    local went_to_other = string.sub(receipt, #digest + i, #digest + i) == OTHER
    outcomes[i] = went_to_other and OTHER or day_views[i] and KEPT or DROPPED
  end
  return table.concat(outcomes)
end

-- New pages get in, in order, while there is room.
local room, other_views = 0, 0
for i = 1, count do
  if not day_views[i] then room = room + 1 end
end
if is_site then
  call('SETBIT', calendar, day, '1')
else
  room = admit_pages(room, tonumber(cap), day_table, leaders, ttl)
end
for i = 1, count do
  outcomes[i] = KEPT
  if not day_views[i] then
    room = room - 1
    if room < 0 then outcomes[i], other_views = OTHER, other_views + views[i] end
  end
end

-- Adds the views to a table. Returns the views and labels of the pages that passed a multiple of the step.
local function add_views(key, old_views)
  local fields, n, passed = {}, 0, {}
  for i = 1, count do
    if outcomes[i] == KEPT then
      local old = old_views[i]
      local total = old and string.format('%.0f', old + views[i]) or views[i]
      fields[n + 1], fields[n + 2], n = labels[i], total, n + 2
      if (old or 0) % LEADER_STEP + views[i] >= LEADER_STEP then
        passed[#passed + 1] = total
        passed[#passed + 1] = labels[i]
      end
    end
  end
  if n > 0 then call('HSET', key, unpack(fields)) end
  if other_views > 0 then call('HINCRBY', key, 'other', string.format('%.0f', other_views)) end
  expire(key, ttl)
  return passed
end

local passed = add_views(day_table, day_views)
if #passed > 0 and not is_site then set_leaders(leaders, ttl, unpack(passed)) end
if hour_table then add_views(hour_table, hour_views) end

outcomes = table.concat(outcomes)
call('HSET', receipts, receipt_name, other_views > 0 and digest .. outcomes or digest)
expire(receipts, ttl)
delete_tokens(day, {token})
return outcomes
