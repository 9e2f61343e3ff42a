-- Takes a user out of a day, and out of the month too unless another day has the user.
-- KEYS  the day, its month, then every day of that month
local day, month = KEYS[1], KEYS[2]
local offset, status = findOffset()
if not offset then return status end
if not contains(day, offset) then return 0 end
local onAnotherDay = false
for i = 3, ownKeys do
  onAnotherDay = onAnotherDay or KEYS[i] ~= day and contains(KEYS[i], offset)
end
if not onAnotherDay then remove(month, offset) end
remove(day, offset)
return 0
