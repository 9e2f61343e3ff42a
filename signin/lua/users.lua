-- The frame of the scripts that do one job for each of several users.
-- ARGV[1..3]  1 for mapped ids; the job's number of keys; its number of arguments
-- KEYS        for each user: the job's keys, then the three of a mapped id
-- ARGV        for each user: the offset or the mapped id, then the job's arguments
local mapped, keyCount, argCount = ARGV[1] == '1', tonumber(ARGV[2]), tonumber(ARGV[3])

-- each calls job(offset, k, a), where KEYS[k+1] and ARGV[a+1] are the job's
-- first, and returns its results. locate is find or allot; where that gives no
-- offset, its status stands for the result.
local function each(locate, job)
  local results, n, k = {}, 0, 0
  for a = 4, #ARGV, argCount + 1 do
    local offset, status = ARGV[a], nil
    if mapped then offset, status = locate(k + keyCount + 1, offset) end
    n = n + 1
    results[n] = offset and job(offset, k, a) or status
    k = k + keyCount + (mapped and 3 or 0)
  end
  return results
end

-- inPage returns the index of a user's word. 32764 is pageUsers.
local function inPage(offset)
  return mapped and tonumber(offset) or tonumber(offset) % 32764
end
