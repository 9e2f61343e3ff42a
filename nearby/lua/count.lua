-- Returns how many items a part or a home has, and how many more have expired.
-- Its argument is the stamp below which an item has expired, or 0 if none does.
local expiredBefore = ARGV[FIRST_OWN_ARG]
if expiredBefore == '0' then
  return {isHome and call('HLEN', items) or call('ZCARD', geo), 0}
end
return {call('ZCOUNT', times, expiredBefore, '+inf'), call('ZCOUNT', times, '-inf', '(' .. expiredBefore)}
