-- Stores in a part what the items' homes have decided, unless the part has a later version.
-- The columns after the ids are the places, "" for a removal, and the records, each after its version.
local places, records = nextColumn(), nextColumn()
for i = 1, count do
  local version, old = stamp(records[i], 1), oldRecords[i]
  local isNewest = old and version >= stamp(old, 1) or not old and version > tonumber(removals[i] or 0)
  if isNewest and places[i] == '' then
    remove(i, version)
  elseif isNewest then
    save(i, records[i], places[i])
  end
end
