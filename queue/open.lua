-- Makes the stream and its state, or mends them after a loss. See common.lua.
if not missing() then return {OK} end
if call('EXISTS', stream) == 0 then
  call('XGROUP', 'CREATE', stream, WAITING, '0-0', 'MKSTREAM')
  call('XGROUP', 'DESTROY', stream, WAITING)
elseif not s[2] then
  local last = map(call('XINFO', 'STREAM', stream))['last-generated-id']
  ms, n = tonumber(string.match(last, '^%d+') or 0), tonumber(string.match(last, '%d+$') or 0)
end
delays = call('ZCARD', delayed)
save()
return {OK}
