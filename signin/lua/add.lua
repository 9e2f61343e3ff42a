-- Adds to a user's counter, unless the sum would not fit 32 bits. Returns the
-- value from before, and the page's length if it was written.
-- Keys       the page
-- Arguments  the page's size, the amount
return each(allot, function(offset, k, a)
  local before = word(KEYS[k + 1], inPage(offset))
  local after = before + tonumber(ARGV[a + 2])
  if after < 0 or after >= 2 ^ 32 then return {before, 0} end
  return {before, setWord(KEYS[k + 1], inPage(offset), after, ARGV[a + 1])}
end)
