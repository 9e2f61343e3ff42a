-- Returns a user's bit or word in each key.
-- Keys       bitmaps, or pages
-- Arguments  1 for bitmaps, 32 for pages
return each(find, function(offset, k, a)
  local values = {}
  for i = 1, keyCount do
    values[i] = ARGV[a + 1] == '1' and call('GETBIT', KEYS[k + i], offset) or word(KEYS[k + i], inPage(offset))
  end
  return values
end)
