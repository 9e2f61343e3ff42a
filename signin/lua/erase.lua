-- Zeroes a user's bit or word in each key. It creates and lengthens none.
-- Keys       bitmaps, or pages
-- Arguments  1 for bitmaps, 32 for pages
return each(find, function(offset, k, a)
  for i = k + 1, k + keyCount do
    if ARGV[a + 1] == '1' then
      if call('GETBIT', KEYS[i], offset) == 1 then call('SETBIT', KEYS[i], offset, '0') end
    elseif word(KEYS[i], inPage(offset)) ~= 0 then
      call('SETRANGE', KEYS[i], inPage(offset), bytes(0))
    end
  end
  return 0
end)
