-- Checks a user in, unless today or one of the next two days is checked, and
-- marks the event. Returns four words in a string: the day, and the three months
-- from before, as far as the streak needs them. A repeated request gets them
-- again, and writes nothing.
-- Keys       the event's day and month; the pages of last month, this and the next; the request, if any
-- Arguments  the day, its index in the month, the month's length, the page's size,
--            the bitmaps' size, the day's TTL, the request's TTL
local run, day, n, days
return each(allot, function(offset, k, a)
  local request = keyCount == 6 and KEYS[k + 6]
  local answer = request and call('GET', request)
  if answer then return answer end

  if run ~= a then run, day, n, days = a, bytes(tonumber(ARGV[a + 1])), tonumber(ARGV[a + 2]), tonumber(ARGV[a + 3]) end
  local from, to = inPage(offset)
  local last, this, coming, today = 0, word(KEYS[k + 4], from, to), 0, 2 ^ n
  if this % today == today - 1 then last = word(KEYS[k + 3], from, to) end
  local ahead = this % (8 * today) >= today
  if n + 2 >= days then
    coming = word(KEYS[k + 5], from, to)
    ahead = ahead or coming % 2 ^ (n + 3 - days) > 0
  end

  mark(KEYS[k + 1], KEYS[k + 2], offset, ARGV[a + 5], ARGV[a + 6])
  if not ahead then setWord(KEYS[k + 4], from, this + today, ARGV[a + 4]) end
  answer = day .. bytes(last) .. bytes(this) .. bytes(coming)
  if request then call('SET', request, answer, 'PX', ARGV[a + 7]) end
  return answer
end)
