-- Tells a home that items have left their old shards. The column after the ids is the version that was
-- carried out. If there is a later one, its writer has taken over the list.
for i, version in ipairs(nextColumn()) do
  local isForgotten = not stored[i] and not removals[i]
  if isForgotten or versions[i] <= stamp(version, 1) then call('HDEL', moving, ids[i]) end
end
