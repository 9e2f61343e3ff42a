-- Makes up a day. Returns 0 if it was not missed, 1 if it is now filled, and 2 if the quota is used up.
-- Keys       the month's calendar page, its page of make-ups
-- Arguments  the day's index in the month, the pages' size, the quota (0 for none)
local function hasBit(value, n)
  return value % 2 ^ (n + 1) >= 2 ^ n
end

return each(allot, function(offset, k, a)
  local n, size, quota, from, to = tonumber(ARGV[a + 1]), ARGV[a + 2], tonumber(ARGV[a + 3]), inPage(offset)
  local checked, madeUp, used = word(KEYS[k + 1], from, to), word(KEYS[k + 2], from, to), 0
  if hasBit(checked, n) then return 0 end
  for day = 0, madeUp > 0 and 30 or -1 do
    if day ~= n and hasBit(madeUp, day) then used = used + 1 end
  end
  if quota > 0 and used >= quota then return 2 end
  if not hasBit(madeUp, n) then setWord(KEYS[k + 2], from, madeUp + 2 ^ n, size) end
  setWord(KEYS[k + 1], from, checked + 2 ^ n, size)
  return 1
end)
