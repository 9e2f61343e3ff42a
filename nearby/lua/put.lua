-- Puts or moves items. The columns after the ids are the places and the records. Only a move is answered.
local places, records = nextColumn(), nextColumn()
local isMove = action == 'moveAt' or action == 'moveNow'
local alwaysApplies = action == 'putNow' or action == 'moveNow'
local hostAhead = hostNow - now
local from = isMove and readPlaces()

-- Returns the record to store, or nil if it comes too late; and whether the item was there.
local function judge(record, old, removal)
  local given, last, removed = stamp(record, 1), old and stamp(old, 1), removal and tonumber(removal)
  local wasThere = last and last >= expiredBefore
  -- A time from a clock that is ahead is moved back by that much, but not to before the server's time.
  local time = min(given, max(given, hostNow) - hostAhead)
  if alwaysApplies then
    time = max(time, last or removed or 0)
  elseif last and time < last or not last and removed and time <= removed then
    return nil, wasThere
  end
  if time ~= given then record = encodeStamp(time) .. sub(record, STAMP_SIZE + 1) end
  if isMove and wasThere then record = record .. sub(old, STAMP_SIZE + 1) end
  return record, wasThere
end

for i = 1, count do
  local record, wasThere = records[i], false
  if oldRecords[i] or removals[i] or hostAhead > 0 then
    record, wasThere = judge(record, oldRecords[i], removals[i])
  end
  if record then save(i, record, places[i]) end
  if isMove then
    reply.outcomes[i], reply.places[i] = record and APPLIED or IGNORED, wasThere and from[i] or false
  end
end
