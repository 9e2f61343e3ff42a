-- Makes each live hold last for its term at least; a term of 0 only looks.
-- See common.lua for keys and arguments. Returns HELD or NOT_HELD.
return each(function()
  local own = parse(call('HGET', holders, owner))
  if not own.mine then return NOT_HELD end
  if own.mine < now + term then
    call('HDEL', holders, owner) -- A full server lets a script write once it has deleted.
    hold(own)
    keep(holders, format('%d', math.max(own.ends - now, tonumber(term))))
  end
  return HELD
end)
