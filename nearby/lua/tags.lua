-- Changes the tags of items. The columns after the ids are the tags to set, the tags that the item must have,
-- the place where it must be or "", and a token. For a claim, the item must have no other tags either.
local changes, required, requiredPlaces, tokens = nextColumn(), nextColumn(), nextColumn(), nextColumn()
local MAX_TAGS = 512 -- as in Go
local places = readPlaces()

local function mergeTags(tags, newTags)
  for _, tag in ipairs(splitTags(newTags)) do
    local from = find(tags, nameOf(tag), 1, true)
    if from then
      tags = sub(tags, 1, from - 1) .. sub(tags, (find(tags, TAG_EDGE, from + 1, true)))
    end
    tags = sub(tags, 1, -2) .. tag
  end
  return tags
end

-- Servers differ in how they write a score, so a part's places are compared as numbers.
local function isAt(place, wanted)
  return wanted == '' or place == wanted or not isHome and tonumber(place) == tonumber(wanted)
end

local function change(i, old)
  if call('ZSCORE', receipts, tokens[i]) then return APPLIED end -- The first reply was lost.
  if not old or stamp(old, 1) < expiredBefore then return MISSING end
  local tags = sub(old, STAMP_SIZE + 1)
  if not hasTags(tags, splitTags(required[i]), 1) or not isAt(places[i], requiredPlaces[i]) then return IGNORED end
  if action == 'claim' and #tags ~= #required[i] then return IGNORED end
  tags = mergeTags(tags, changes[i])
  if #tags - 1 > MAX_TAGS then return TOO_LONG end
  save(i, sub(old, 1, STAMP_SIZE) .. tags, places[i])
  appendPair(newReceipts, serverNow, tokens[i])
  return APPLIED
end

for i = 1, count do
  reply.outcomes[i], reply.places[i], reply.records[i] = change(i, oldRecords[i]), places[i], oldRecords[i]
end
