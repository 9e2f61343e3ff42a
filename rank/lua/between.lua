-- Reads the next page of a range of scores.
-- ARGV     the highest score, the lowest, the size of a page, and the stamp of the
--          last member read, which had the highest score, or '' for the first page
-- Returns  the first rank, from 0, and the page
local sorted, high, low, count, stamp = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

-- Lua's own comparison of strings follows the server's locale.
local function follows(member)
  for i = 1, #stamp do
    if member:byte(i) ~= stamp:byte(i) then return member:byte(i) < stamp:byte(i) end
  end
  return false
end

-- The last member read may have moved, so search its ties for where it was.
local first = call('ZCOUNT', sorted, '(' .. high, '+inf')
local past = stamp == '' and first or call('ZCOUNT', sorted, high, '+inf')
while first < past do
  local middle = math.floor((first + past) / 2)
  if follows(call('ZREVRANGE', sorted, middle, middle)[1]) then past = middle else first = middle + 1 end
end
count = math.min(count, call('ZCOUNT', sorted, low, '+inf') - first)
if count <= 0 then return {first, {}} end
return {first, call('ZREVRANGE', sorted, first, first + count - 1)}
