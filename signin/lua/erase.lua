-- Zeroes a user's entries in some columns. It creates and lengthens no key.
-- Its keys and arguments are those of read.lua.
local widths = ARGV[1]
local offset, status = findOffset()
if not offset then return status end

for i = 1, ownKeys do
  local width = string.byte(widths, i)
  if width == FLAG then
    remove(KEYS[i], offset)
  else
    local first, last = entryAt(offset, width)
    local entry = call('GETRANGE', KEYS[i], first, last)
    if string.find(entry, '[^%z]') then call('SETRANGE', KEYS[i], first, string.rep('\0', #entry)) end
  end
end
return 0
