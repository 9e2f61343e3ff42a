-- Checks a user in, unless today or one of the next two days is checked, and
-- marks the event. Returns the day and the three months' words from before,
-- then the lengths of the page and the bitmaps. A repeated request gets the
-- first four again, and writes nothing.
-- Keys       the event's day and month; the pages of last month, this and the next; the request, if any
-- Arguments  the day, its index in the month, the month's length, the page's size,
--            the bitmaps' size, the day's TTL, the request's TTL
return each(allot, function(offset, k, a)
  local request = keyCount == 6 and KEYS[k + 6]
  local stored = request and call('GET', request)
  if stored then
    local answer = {}
    for number in string.gmatch(stored, '%d+') do answer[#answer + 1] = tonumber(number) end
    return answer
  end

  local index, n, days = inPage(offset), tonumber(ARGV[a + 2]), tonumber(ARGV[a + 3])
  local last, this = word(KEYS[k + 3], index), word(KEYS[k + 4], index)
  local coming = n + 2 >= days and word(KEYS[k + 5], index) or 0
  local ahead = math.floor(this / 2 ^ n) % 8 + coming % 2 ^ math.max(0, n + 3 - days)

  local bitmapLength = mark(KEYS[k + 1], KEYS[k + 2], offset, ARGV[a + 5], ARGV[a + 6])
  local pageLength = ahead == 0 and setWord(KEYS[k + 4], index, this + 2 ^ n, ARGV[a + 4]) or call('STRLEN', KEYS[k + 4])
  local answer = {tonumber(ARGV[a + 1]), last, this, coming, pageLength, bitmapLength}
  if request then call('SET', request, table.concat(answer, ' ', 1, 4), 'PX', ARGV[a + 7]) end
  return answer
end)
