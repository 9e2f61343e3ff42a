-- Returns how many of the keys come before the first that has a bit set.
for i, key in ipairs(KEYS) do
  if redis.call('BITPOS', key, '1') >= 0 then return i - 1 end
end
return #KEYS
