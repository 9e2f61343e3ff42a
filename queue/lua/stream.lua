-- Helpers for the stream and its groups. See common.lua.
local TRIM_STEP, CLEAR_STEP = 2000, 500

local function parseEntry(entry)
  local ms, n = string.match(entry, '^(%d+)%-(%d+)$')
  return tonumber(ms or 0), tonumber(n or 0)
end

local function toMap(list)
  local map = {}
  for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
  return map
end

-- Adds an entry with any further fields. saveState must follow.
local idPrefix
local function append(id, body, ...)
  state.ms, state.n, state.biggest = math.max(state.ms, now), state.n + 1, math.max(state.biggest, #body)
  idPrefix = idPrefix or int(state.ms) .. '-'
  call('XADD', stream, idPrefix .. int(state.n), 'id', id, 'body', body, ...)
end

local function groups()
  local all = call('XINFO', 'GROUPS', stream)
  for i = 1, #all do all[i] = toMap(all[i]) end
  return all
end

local function findGroup(name)
  for _, group in ipairs(groups()) do
    if group.name == name then return group end
  end
end

-- Returns the lowest id that some group still needs, in its two parts, and that group.
local function oldestNeeded()
  local lowestMs, lowestN, slowest = math.huge, math.huge, nil
  for _, group in ipairs(groups()) do
    local ms, n = parseEntry(group['last-delivered-id'])
    n = n + 1
    if group.pending > 0 then ms, n = parseEntry(call('XPENDING', stream, group.name, '-', '+', '1')[1][1]) end
    if ms < lowestMs or ms == lowestMs and n < lowestN then lowestMs, lowestN, slowest = ms, n, group.name end
  end
  return lowestMs, lowestN, slowest
end

-- Removes a step's worth of what all groups have acknowledged, and reports whether there is more.
local function trim()
  local ms, n, slowest = oldestNeeded()
  if not slowest or state.replaying then return false end
  local oldest, length, needed = format('%.0f-%.0f', ms, n), call('XLEN', stream), state.n + 1 - n
  if length - needed > TRIM_STEP then
    local removed = call('XTRIM', stream, 'MINID', '~', oldest, 'LIMIT', TRIM_STEP)
    if removed > 0 then return true end
  end
  local removed = call('XTRIM', stream, 'MINID', oldest)
  if removed == length and state.biggest > 4096 then -- The big bodies are gone, so consumers may read many at a time again.
    state.biggest = 0
    saveState()
  end
  return false
end

-- Destroying a group frees all its pending entries at once, which can stall the server. So this
-- removes them a step at a time, and then the group. It reports whether the group is gone.
local function destroyGroup(name)
  local entries = {}
  for i, pending in ipairs(call('XPENDING', stream, name, '-', '+', CLEAR_STEP) or {}) do entries[i] = pending[1] end
  if #entries == CLEAR_STEP then
    call('XACK', stream, name, unpack(entries))
    return false
  end
  call('XGROUP', 'DESTROY', stream, name)
  return true
end

local function endReplay()
  call('HDEL', stateKey, 'replaying')
  state.replaying = false
end

-- Takes a step of the replay of the group that state.replaying names. Until the last step nothing
-- is trimmed and the group gets nothing. Consumers take steps too, in case Replay's process dies.
local function continueReplay()
  if findGroup(state.replaying) then
    local gone = destroyGroup(state.replaying)
    if not gone then return end
    call('XGROUP', 'CREATE', stream, state.replaying, '0-0')
  end
  endReplay()
  wakeConsumers()
end
