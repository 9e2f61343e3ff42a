-- Checks a user in: marks the event and, once a day, spends freezes, pays the reward,
-- and updates the calendar and the summary. It reads all that it needs before it writes.
--
-- KEYS  the event's day and month; the summary page; the month's checked page; then, each only if it
--       is needed, the request's key, the rewards' page and the freezes' page; then any frozen pages
-- ARGV  those named below; then the days to freeze, as a word for each frozen page
--
-- It returns the answer that checkin.go describes, or else {reason, detail} with no check-in.
local NEEDS_CALENDARS = 1 -- The summary must be rebuilt. The detail is the claim on it.
local NEEDS_FROZEN_PAGES = 2 -- Freezes will be spent. The detail is the day before the first that was missed.
local REWARD_OVERFLOWS = 3 -- The detail is the reward.

if allocated >= MAX_ALLOCATED then return POSTPONED end

local FIXED_ARGS = 15
local day, latestDay, dayBit, bitmapLimit, dayTTL,
  rewards, maxFrozen, wasFormat1, requestTTL, token,
  claim, rebuilt, rebuiltIsWhole, madeUpSince, frozenAfter = unpack(ARGV, 1, FIXED_ARGS)
day = tonumber(day)

local dayKey, monthKey, summaryPage, checkedPage = unpack(KEYS, 1, 4)
local lastKey, requestKey, rewardPage, freezePage = 4, nil, nil, nil
if requestTTL ~= '0' then requestKey, lastKey = KEYS[lastKey + 1], lastKey + 1 end
if rewards ~= '' then rewardPage, lastKey = KEYS[lastKey + 1], lastKey + 1 end
if maxFrozen ~= '0' then freezePage, lastKey = KEYS[lastKey + 1], lastKey + 1 end

if requestKey then
  local answer = call('GET', requestKey)
  if answer then return answer end
end

local offset, status = allotOffset()
if not offset then return status end
local first, last = entryAt(offset, WORD)
local summaryFirst, summaryLast = entryAt(offset, SUMMARY)
local summary, summaryFits = readEntry(summaryPage, summaryFirst, summaryLast, SUMMARY)
if not summaryFits and shardLost() then return LOST end

-- A summary that is stale or claimed reads as a day after latestDay. An empty one
-- stands for a new user, unless the calendars may be older than the summaries.
local lastDay, streak, longest, total = unpackSummary(summary)
local usable = lastDay <= tonumber(latestDay)
local checked, checkedFits -- Only a day's first check-in needs the calendar.
if lastDay < day or not usable then checked, checkedFits = readWord(checkedPage, first, last) end
if lastDay == 0 then usable = wasFormat1 == '0' and checked == 0 end
if not usable then
  if string.sub(summary, 1, 1) ~= CLAIMED then
    summary = CLAIMED .. token
    writeEntry(summaryPage, summaryFirst, summary, summaryFits)
    return {NEEDS_CALENDARS, summary}
  end
  if summary ~= claim then return {NEEDS_CALENDARS, summary} end
  summary = rebuilt
  lastDay, streak, longest, total = unpackSummary(summary)
end

local reward, isFirst = 0, lastDay < day
if not isFirst then
  mark(dayKey, monthKey, offset, bitmapLimit, dayTTL)
  if not usable and rebuiltIsWhole == '1' then writeEntry(summaryPage, summaryFirst, summary, summaryFits) end
else
  local missed = day - lastDay - 1 - (usable and 0 or tonumber(madeUpSince))
  local freezes = 0
  if streak > 0 and missed > 0 and missed <= tonumber(maxFrozen) then freezes = readWord(freezePage, first, last) end
  if missed > freezes then
    -- A rebuilt summary has missed days only where it counted on freezes, which have gone since.
    if not usable then return {NEEDS_CALENDARS, claim} end
    streak, missed = 0, 0
  end
  if missed > 0 and tonumber(frozenAfter) ~= lastDay then return {NEEDS_FROZEN_PAGES, lastDay} end

  if rewardPage then reward = unpackWord(rewards, streak * WORD % #rewards + 1) end
  local balance, balanceFits
  if reward > 0 then
    balance, balanceFits = readWord(rewardPage, first, last)
    if balance + reward >= 2 ^ 32 then return {REWARD_OVERFLOWS, reward} end
  end

  mark(dayKey, monthKey, offset, bitmapLimit, dayTTL)
  if missed > 0 then
    for i = 1, ownKeys - lastKey do
      local frozenPage, days = KEYS[lastKey + i], tonumber(ARGV[FIXED_ARGS + i])
      local frozen, frozenFits = readWord(frozenPage, first, last)
      for n = 0, 30 do
        if hasDay(days, 2 ^ n) then frozen = withDay(frozen, 2 ^ n) end
      end
      writeWord(frozenPage, first, frozen, frozenFits)
    end
    writeWord(freezePage, first, freezes - missed, true)
  end
  if reward > 0 then writeWord(rewardPage, first, balance + reward, balanceFits) end
  writeWord(checkedPage, first, withDay(checked, tonumber(dayBit)), checkedFits)

  streak = streak + 1
  summary = packSummary(day, streak, math.max(longest, streak), total + 1)
  writeEntry(summaryPage, summaryFirst, (usable or rebuiltIsWhole == '1') and summary or STALE, summaryFits)
end

local answer = summary .. packWord(reward) .. (isFirst and '\1' or '\0') .. token
if requestKey then call('SET', requestKey, answer, 'PX', requestTTL) end
return answer
