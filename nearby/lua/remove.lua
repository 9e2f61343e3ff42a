-- Removes items, as of now or of their last time, whichever is later.
for i = 1, count do
  local last = oldRecords[i] and stamp(oldRecords[i], 1) or tonumber(removals[i] or 0)
  remove(i, max(now, last))
end
