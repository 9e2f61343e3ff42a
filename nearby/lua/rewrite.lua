-- Stores items again as they are, which enters them in the set of times and in the set of their value.
for i, place in ipairs(readPlaces()) do
  if place then save(i, oldRecords[i], place) end
end
