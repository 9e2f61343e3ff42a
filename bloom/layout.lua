-- Returns the layout, with the server's time in milliseconds as the field "now".
-- Given arguments, it first changes the layout, if it still is as the caller saw it.
-- KEYS[1]    the layout hash
-- ARGV[1..3] id, current and next, as the caller saw them
-- ARGV[4]    the layout's new TTL in milliseconds, or 0 to leave it
-- ARGV[5..]  field, value, field, value …; an empty value deletes the field
local key = KEYS[1]

local function get(field)
  return redis.call('HGET', key, field) or ''
end

if #ARGV > 0 and get('id') == ARGV[1] and get('current') == ARGV[2] and get('next') == ARGV[3] then
  for i = 5, #ARGV, 2 do
    if ARGV[i + 1] == '' then
      redis.call('HDEL', key, ARGV[i]) -- A full server allows this, so a build can always be given up.
    else
      redis.call('HSET', key, ARGV[i], ARGV[i + 1])
    end
  end
  if get('current') == '' and get('next') == '' then
    redis.call('UNLINK', key) -- The first build was given up: the name is free for other settings.
  elseif ARGV[4] ~= '0' then
    redis.call('PEXPIRE', key, ARGV[4])
  end
end

local reply, time = redis.call('HGETALL', key), redis.call('TIME')
reply[#reply + 1] = 'now'
reply[#reply + 1] = time[1] .. string.format('%03d', math.floor(time[2] / 1000))
return reply
