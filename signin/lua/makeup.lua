-- Makes up a missed day, and spends a card on it. A refusal changes nothing.
-- KEYS     the month's checked, made-up and frozen pages; the summary page; the cards' page if a card is needed
-- ARGV     the day's bit, the month's quota (0 for none), 1 if a card is needed
-- Returns  one of these
local NOT_MISSED, FILLED, OVER_QUOTA, NO_CARD = 0, 1, 2, 3
if allocated >= MAX_ALLOCATED then return POSTPONED end
local checkedPage, madeUpPage, frozenPage, summaryPage, cardPage = unpack(KEYS)
local dayBit, quota, needsCard = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == '1'

local offset, status = allotOffset()
if not offset then return status end
local first, last = entryAt(offset, WORD)
local checked, checkedFits = readWord(checkedPage, first, last)
if not checkedFits and shardLost() then return LOST end
if hasDay(checked, dayBit) or hasDay(readWord(frozenPage, first, last), dayBit) then return NOT_MISSED end

local madeUp, madeUpFits = readWord(madeUpPage, first, last)
local used = 0
for n = 0, 30 do
  if hasDay(madeUp, 2 ^ n) then used = used + 1 end
end
if quota > 0 and used >= quota then return OVER_QUOTA end

local cards = needsCard and readWord(cardPage, first, last)
if cards == 0 then return NO_CARD end

-- The day may join two streaks, whose lengths only the calendars know.
local summaryFirst, summaryLast = entryAt(offset, SUMMARY)
local summary, summaryFits = readEntry(summaryPage, summaryFirst, summaryLast, SUMMARY)
writeEntry(summaryPage, summaryFirst, STALE .. string.sub(summary, 2), summaryFits)

if needsCard then writeWord(cardPage, first, cards - 1, true) end
writeWord(madeUpPage, first, withDay(madeUp, dayBit), madeUpFits)
writeWord(checkedPage, first, checked + dayBit, checkedFits)
return FILLED
