-- Combines bitmaps of one shard, and returns the number of bits in the last result.
-- KEYS  the stored bitmaps, a scratch key for each gate, and one more
-- ARGV  the number of stored bitmaps; then for each gate: AND, OR, XOR or MINUS,
--       the number of its inputs, and their indexes in KEYS
local call = redis.call
local stored, spare = tonumber(ARGV[1]), KEYS[#KEYS]

-- A key of the wrong type stops the script here, before there is a scratch key.
local length = {}
for k = 1, stored do length[KEYS[k]] = call('STRLEN', KEYS[k]) end

-- BITOP goes byte by byte past 16 sources, and past the end of its shortest
-- one. So it gets no missing key, and keys of about one length together. It returns the length.
local function combine(gate, out, keys)
  local n, shortest, longest = 0, math.huge, 0
  for i = 1, #keys do
    local key = keys[i]
    local size = length[key]
    if size > 0 then
      n = n + 1
      keys[n] = key
      if size < shortest then shortest = size end
      if size > longest then longest = size end
    elseif gate == 'AND' then
      return 0
    end
  end
  if longest - shortest > 4096 then
    for i = #keys, n + 1, -1 do keys[i] = nil end
    table.sort(keys, function(x, y) return length[x] < length[y] end)
  end
  local first = 1
  while first <= n do
    local last = math.min(n, first + 15)
    while length[keys[last]] - length[keys[first]] > 4096 do last = last - 1 end
    call('BITOP', gate, first == 1 and out or spare, unpack(keys, first, last))
    if first > 1 then call('BITOP', gate, out, out, spare) end
    first = last + 1
  end
  return longest
end

local a, out = 2, nil
for k = stored + 1, #KEYS - 1 do
  local gate, count, inputs = ARGV[a], tonumber(ARGV[a + 1]), {}
  for i = 1, count do inputs[i] = KEYS[tonumber(ARGV[a + 1 + i])] end
  out, a = KEYS[k], a + 2 + count
  if gate ~= 'MINUS' then
    length[out] = combine(gate, out, inputs)
  elseif length[inputs[1]] > 0 and length[inputs[2]] > 0 then
    call('BITOP', 'AND', out, inputs[1], inputs[2])
    length[out] = call('BITOP', 'XOR', out, out, inputs[1])
  else
    length[out] = combine('OR', out, {inputs[1]})
  end
end
local count = length[out] > 0 and call('BITCOUNT', out) or 0
call('DEL', unpack(KEYS, stored + 1))
return count
