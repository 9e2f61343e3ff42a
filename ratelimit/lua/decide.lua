-- Decides calls of one cost for several keys.
-- KEYS     for each key, the state of each rule
-- ARGV     '1' to spend or '0' to peek; the cost; a byte for each key, its number of calls;
--          then for each rule   'w', n, the period, 0, 0, 0
--                          or   'b', n, the time to gain the cost, the time to fill,
--          where a bucket's time is two numbers: whole microseconds, and n-ths of one
-- Returns  for each key: the two numbers of each rule's usage; the calls granted, or minus the
--          number of a rule whose state cannot be read; and the wait for one more call
--
-- Each kind of rule has four steps, which keep what they know of rule.key in the rule.
--   read(rule, calls)  returns how many of the calls fit, or nil for a foreign value
--   take(rule, calls)  spends for that many calls
--   wait(rule)         returns the time until one more call fits
--   usage(rule)        returns a window's permits in use and the time until all have lapsed,
--                      or the time that a bucket needs to fill
local FIRST_RULE, RULE_ARGS = 4, 6
local callsByKey, rules = ARGV[3], {}
for first = FIRST_RULE, #ARGV, RULE_ARGS do
  local kind = ARGV[first] == 'w' and window or bucket
  rules[#rules + 1] = kind.new(unpack(ARGV, first + 1, first + RULE_ARGS - 1))
end

local reply, nextKey = {}, 1
for i = 1, #callsByKey do
  local calls = spend and string.byte(callsByKey, i) or 1
  local granted, wait = calls, 0
  for number = 1, #rules do
    local rule = rules[number]
    rule.key, nextKey = KEYS[nextKey], nextKey + 1
    local fit = rule.kind.read(rule, calls) or -number
    if fit < granted then granted = fit end
  end
  for number = 1, #rules do
    local rule = rules[number]
    if spend and granted >= 0 then rule.kind.take(rule, granted) end
    if granted >= 0 and granted < calls then wait = math.max(wait, rule.kind.wait(rule)) end
    local first, second = rule.kind.usage(rule)
    reply[#reply + 1] = first
    reply[#reply + 1] = second
  end
  reply[#reply + 1] = granted
  reply[#reply + 1] = wait
end
return reply
