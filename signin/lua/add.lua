-- Adds to a user's counter, unless the sum would not fit 32 bits. Returns the value from before.
-- Keys       the page
-- Arguments  the page's size, the amount
return each(allot, function(offset, k, a)
  local from, to = inPage(offset)
  local before = word(KEYS[k + 1], from, to)
  local after = before + tonumber(ARGV[a + 2])
  if after >= 0 and after < 2 ^ 32 then setWord(KEYS[k + 1], from, after, ARGV[a + 1]) end
  return before
end)
