-- Marks users.
-- Keys       the day's bitmap and the month's, or a segment's
-- Arguments  the bitmaps' size, the day's TTL
return each(allot, function(offset, k, a)
  mark(KEYS[k + 1], keyCount == 2 and KEYS[k + 2], offset, ARGV[a + 1], ARGV[a + 2])
  return 0
end)
