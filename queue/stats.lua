-- Counts messages. See common.lua.
-- Returns  OK, the length, the delayed; then for each group a list: its name, lag
--          and dropped dead letters, and each consumer's name and pending entries
local gone = missing()
if gone then return {LOST, gone} end
local length = call('XLEN', stream)
local reply = {OK, length, delays}
for _, g in ipairs(groups()) do
  local lag = math.max(0, math.min(length, n - numberOf(g['last-delivered-id'])))
  local row = {g.name, lag, tonumber(call('HGET', state, 'dropped:' .. g.name) or 0)}
  for _, c in ipairs(call('XINFO', 'CONSUMERS', stream, g.name)) do
    c = map(c)
    table.insert(row, c.name)
    table.insert(row, c.pending)
  end
  table.insert(reply, row)
end
return reply
