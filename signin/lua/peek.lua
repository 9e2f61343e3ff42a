-- Returns a user's bit or word in each key, as a string of words.
-- Keys       bitmaps, or pages
-- Arguments  1 for bitmaps, 32 for pages
return each(find, function(offset, k, a)
  local values, bits, zero, one = {}, ARGV[a + 1] == '1', bytes(0), bytes(1)
  for i = 1, keyCount do
    if bits then
      values[i] = call('GETBIT', KEYS[k + i], offset) == 1 and one or zero
    else
      values[i] = bytes(word(KEYS[k + i], inPage(offset)))
    end
  end
  return table.concat(values)
end)
