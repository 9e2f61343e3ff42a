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
-- one. So it gets no missing key, and keys of about one length together.
local function combine(gate, out, inputs)
  local keys = {}
  for _, key in ipairs(inputs) do
    if length[key] > 0 then keys[#keys + 1] = key end
  end
  if gate == 'AND' and #keys < #inputs then keys = {} end
  table.sort(keys, function(x, y) return length[x] < length[y] end)
  local first, result = 1, 0
  while first <= #keys do
    local last = first
    while last < #keys and last - first < 15 and length[keys[last + 1]] - length[keys[first]] <= 4096 do last = last + 1 end
    result = call('BITOP', gate, first == 1 and out or spare, unpack(keys, first, last))
    if first > 1 then call('BITOP', gate, out, out, spare) end
    first = last + 1
  end
  length[out] = result
end

local a, out = 2, nil
for k = stored + 1, #KEYS - 1 do
  local gate, count, inputs = ARGV[a], tonumber(ARGV[a + 1]), {}
  for i = 1, count do inputs[i] = KEYS[tonumber(ARGV[a + 1 + i])] end
  out, a = KEYS[k], a + 2 + count
  if gate ~= 'MINUS' then
    combine(gate, out, inputs)
  elseif length[inputs[1]] > 0 and length[inputs[2]] > 0 then
    call('BITOP', 'AND', out, inputs[1], inputs[2])
    length[out] = call('BITOP', 'XOR', out, out, inputs[1])
  else
    combine('OR', out, {inputs[1]})
  end
end
local count = length[out] > 0 and call('BITCOUNT', out) or 0
call('DEL', unpack(KEYS, stored + 1))
return count
