-- Marks moves as finished. Keys and ops: common.lua. A record is the version
-- that was carried out. A later version's writer has taken over the list.
local n = #ARGV[3]
for i = 1, n do
  local id = ARGV[3 + i]
  local value = call('HGET', items, id)
  local version = value and stamp(value, 1) or tonumber(call('ZSCORE', gone, id) or 0)
  if version <= stamp(ARGV[3 + n + 2 * i], 1) then
    call('HDEL', KEYS[1], id)
  end
end
written()
return {}
