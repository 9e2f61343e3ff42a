-- On miniredis a sketch is a string of elements; sketch.go says why.
add = function(key, ttl, from, to)
  local have, new = call('GET', key) or '', {}
  for i = from, to do
    if not string.find(have, ARGV[i], 1, true) then new[#new + 1] = ARGV[i] end
  end
  if #new > 0 then
    call('APPEND', key, table.concat(new))
    expire(key, ttl)
  end
end
