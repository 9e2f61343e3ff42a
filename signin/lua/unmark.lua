-- Clears a user's day, and the month too unless another day has the user.
-- Keys  the day's bitmap, the month's, then those of the month's other days
return each(find, function(offset, k)
  if call('GETBIT', KEYS[k + 1], offset) == 0 then return 0 end
  local others = 0
  for i = 3, keyCount do others = others + call('GETBIT', KEYS[k + i], offset) end
  if others == 0 and call('GETBIT', KEYS[k + 2], offset) == 1 then call('SETBIT', KEYS[k + 2], offset, '0') end
  call('SETBIT', KEYS[k + 1], offset, '0')
  return 0
end)
