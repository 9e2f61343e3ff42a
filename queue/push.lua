-- Adds the messages of several calls, each call's whole or not at all. See common.lua.
-- KEYS[5]  the sender's receipt
-- ARGV     2 its serial; then for each call: due in ms or 0, a count, and that many ids and bodies
-- Returns  OK, a y or an n for each call; after an n: the limit, the length, the delayed, the slowest group
local gone = missing()
if gone then return {LOST, gone} end
local limit = tonumber(limits[2])

local outcome = receipt(KEYS[5], ARGV[2])
if not outcome then
  outcome = ''
  local length, news, trimmed, i = call('XLEN', stream), false, false, 3
  call('ZCARD', delayed) -- A wrong type must fail before the first write.
  while i <= #ARGV do
    local due, count = tonumber(ARGV[i]), tonumber(ARGV[i + 1])
    if length + delays + count > limit and not trimmed then
      trim()
      length, trimmed = call('XLEN', stream), true
    end
    local fits = length + delays + count <= limit
    outcome = outcome .. (fits and 'y' or 'n')
    for j = i + 2, fits and i + 2 * count or 0, 2 do
      -- One that is due already does not overtake those due before it.
      local first = due == 0 or call('ZCOUNT', delayed, '-inf', ARGV[i]) == 0
      if due <= now and first then
        append(ARGV[j], ARGV[j + 1])
        length, news = length + 1, true
      else
        news = news or first -- Consumers know when the earliest is due, and look again then.
        delays = delays + call('ZADD', delayed, ARGV[i], ARGV[j] .. ' ' .. ARGV[j + 1])
        biggest = math.max(biggest, #ARGV[j + 1])
      end
    end
    i = i + 2 + 2 * count
  end
  save()
  call('SET', KEYS[5], ARGV[2] .. ' ' .. outcome, 'PX', RECEIPT_MS)
  if news then ring() end
end
if not string.find(outcome, 'n') then return {OK, outcome} end
local _, slowest = needed()
return {OK, outcome, limit, call('XLEN', stream), delays, slowest or ''}
