-- Combines days, months and segments of one shard, and counts users.
-- KEYS     the stored keys; if there is a gate or a carried node, a scratch key for each node; a spare scratch key
-- ARGV     the number of stored nodes, and of carried ones; for each node a digit, which is 1 if a later
--          script needs it; the longest bitmap that there is time for; then for each step
--          its gate or COUNT, the number of its inputs, and those inputs
-- Returns  the result of each COUNT, or nil if the client must count the shard itself
--
-- The nodes are numbered from 1: the stored keys, then the results that an earlier script
-- left, then one for each gate. Node 0 is empty.
local storedCount, carriedCount, kept, longestAllowed = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local nodeCount, spare = #kept, KEYS[#KEYS]
local usesScratch = nodeCount > storedCount
local function scratch(node) return KEYS[storedCount + node] end

local SCRATCH_TTL = '10000'
local MAX_MEMBERS = 2048 -- So many members of sets take about a millisecond to turn into bits.

-- Where each node's users are, and the length of that bitmap. A node that is a set has its size instead.
local key, length, setSize = {}, {[0] = 0}, {}
local longest, sets, members = 0, 0, 0
for node = 1, storedCount + carriedCount do
  key[node] = node <= storedCount and KEYS[node] or scratch(node)
  local kind = typeOf(key[node])
  if kind == 'none' and node > storedCount then return false end -- It expired, or this is another server.
  length[node] = kind == 'string' and call('STRLEN', key[node]) or 0
  longest = math.max(longest, length[node])
  if kind == 'set' then
    setSize[node] = call('SCARD', key[node])
    sets, members = sets + 1, members + setSize[node]
  end
end

-- deleteScratch deletes the scratch keys, all or those that no later script needs.
local function deleteScratch(all)
  local unneeded = {spare}
  for node = 1, nodeCount do
    if all or string.sub(kept, node, node) == '0' then
      unneeded[#unneeded + 1] = scratch(node)
    elseif call('PEXPIRE', scratch(node), SCRATCH_TTL) == 0 then
      call('SET', scratch(node), '', 'PX', SCRATCH_TTL) -- BITOP leaves no key for an empty result.
    end
  end
  call('DEL', unpack(unneeded))
end

if usesScratch then
  redis.set_repl(redis.REPL_NONE)
  -- A replica and a full server refuse this write, and still serve the client's reads.
  if redis.pcall('SET', spare, '').err then return false end
  -- The client is quicker where sets have many members, or where there are only sets.
  if longest > longestAllowed or members > MAX_MEMBERS or sets > 1 and longest == 0 then
    deleteScratch(true)
    return false
  end
  for node in pairs(setSize) do
    key[node] = scratch(node)
    growTo(key[node], longest) -- BITOP is quick only on strings of about one length.
    setBits(key[node], call('SMEMBERS', KEYS[node]))
    length[node] = call('STRLEN', key[node])
  end
  setSize = {}
elseif longest > longestAllowed then
  return false
end

-- combine runs a gate, and returns the length of its result. BITOP goes byte by byte past
-- the end of its shortest source, so it gets sources of about one length together.
local function combine(gate, out, inputs)
  local present = {}
  for _, node in ipairs(inputs) do
    if length[node] > 0 then
      present[#present + 1] = node
    elseif gate == 'AND' then
      return 0
    end
  end
  table.sort(present, function(a, b) return length[a] < length[b] end)
  local first, result = 1, 0
  while first <= #present do
    local sources = {}
    for i = first, #present do
      if i > first + 1 and length[present[i]] - length[present[first]] > 4096 then break end
      sources[#sources + 1] = key[present[i]]
    end
    result = call('BITOP', gate, first == 1 and out or spare, unpack(sources))
    if first > 1 then result = call('BITOP', gate, out, out, spare) end
    first = first + #sources
  end
  return result
end

local function minus(out, from, other)
  if length[from] == 0 or length[other] == 0 then return combine('OR', out, {from}) end
  call('BITOP', 'AND', out, key[from], key[other])
  return call('BITOP', 'XOR', out, out, key[from])
end

local lastArg, lastNode, counts = 4, storedCount + carriedCount, {}
local function nextArg()
  lastArg = lastArg + 1
  return ARGV[lastArg]
end

while lastArg < #ARGV do
  local gate, inputs = nextArg(), {}
  for i = 1, tonumber(nextArg()) do inputs[i] = tonumber(nextArg()) end
  if gate == 'COUNT' then
    local node = inputs[1]
    counts[#counts + 1] = setSize[node] or length[node] > 0 and call('BITCOUNT', key[node]) or 0
  else
    lastNode = lastNode + 1
    local out = scratch(lastNode)
    key[lastNode] = out
    length[lastNode] = gate == 'MINUS' and minus(out, inputs[1], inputs[2]) or combine(gate, out, inputs)
  end
end
if usesScratch then deleteScratch(false) end
return counts
