-- Counts one or more hits in their day, and in their hour if the counter keeps hours.
-- "Tables" and "sketches" below are the day's key and then, if hours are kept, the hour's.
-- keys.go describes tables, sketches and leaders, tokens.go the tokens, and calendar.go the
-- calendar. The cap is the most pages that a shard's table takes in a day.
--
-- KEYS  for the site:    the calendar, the token, the tables, its sketches, the sketches
--                        of "other", and the online sketch unless the online ttl is 0
--       for each shard:  the token, the tables, the leaders, and each of its pages' sketches
-- ARGV  the cap, the day, the ttl, the online ttl, the number of tables, the number of hits
--       an element for each hit: first the pages' hits, in order, and then those with no page
--       for each shard:  the word 'shard', and each of its pages' label and number of hits
local KEYS, ARGV = KEYS, ARGV
local cap, day, ttl, online_ttl, table_count, hits = unpack(ARGV, 1, 6)
local keeps_hours = table_count == '2'
-- The elements follow those six arguments.
local first_element, last_element = 7, 6 + hits
cap = tonumber(cap)

local keys_taken = 0
local function next_key()
  keys_taken = keys_taken + 1
  return KEYS[keys_taken]
end
local function next_day_and_hour()
  return next_key(), keeps_hours and next_key()
end

-- Count every hit for the site.
local calendar = next_key()
local tokens = {next_key()}
local day_table, hour_table = next_day_and_hour()
local day_sketch, hour_sketch = next_day_and_hour()
local other_day_sketch, other_hour_sketch = next_day_and_hour()

add_visitors(day_sketch, ttl, unpack(ARGV, first_element, last_element))
local is_new_day = call('HINCRBY', day_table, 'site', hits) == tonumber(hits)
if is_new_day then call('SETBIT', calendar, day, '1') end
expire(day_table, ttl)
if keeps_hours then
  add_visitors(hour_sketch, ttl, unpack(ARGV, first_element, last_element))
  call('HINCRBY', hour_table, 'site', hits)
  expire(hour_table, ttl)
end
if online_ttl ~= '0' then
  add_visitors(next_key(), online_ttl, unpack(ARGV, first_element, last_element))
end

-- Count each page's hits in its shard.
local arg, element = last_element + 1, first_element
while ARGV[arg] == 'shard' do
  arg = arg + 1
  tokens[#tokens + 1] = next_key()
  day_table, hour_table = next_day_and_hour()
  local leaders = next_key()

  while ARGV[arg] and ARGV[arg] ~= 'shard' do
    local label, views_text = ARGV[arg], ARGV[arg + 1]
    local views = views_text == '1' and 1 or tonumber(views_text)
    day_sketch, hour_sketch = next_day_and_hour()

    local total = call('HINCRBY', day_table, label, views_text)
    local is_new_page = total == views
    if is_new_page and admit_pages(1, cap, day_table, leaders, ttl) == 0 then
      call('HDEL', day_table, label)
      label, day_sketch, hour_sketch = 'other', other_day_sketch, other_hour_sketch
      call('HINCRBY', day_table, label, views_text)
    elseif total % LEADER_STEP < views then -- These hits passed a multiple of the step.
      set_leaders(leaders, ttl, total, label)
    end
    add_visitors(day_sketch, ttl, unpack(ARGV, element, element + views - 1))
    if keeps_hours then
      call('HINCRBY', hour_table, label, views_text)
      add_visitors(hour_sketch, ttl, unpack(ARGV, element, element + views - 1))
    end
    arg, element = arg + 2, element + views
  end

  expire(day_table, ttl)
  if keeps_hours then expire(hour_table, ttl) end
end

delete_tokens(day, tokens)
return 0
