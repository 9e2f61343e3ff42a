-- The Bucket rule. See decide.lua for its steps.
--
-- A bucket is stored as the time at which it will be full, in whole microseconds
-- and n-ths of one. The n is stored too, so that a rule with another rate can tell
-- how many permits were spent. Format 1 has only the fraction after the space.
-- Its debt is the time from now until it is full.
--
--   1736942400000000 7000000000003
--   microseconds     n, and then the fraction in twelve digits: 3/7
local bucket = {}
local LONGEST_DEBT = 10 * 366 * 24 * 3600 * 1000000

function bucket.new(n, costWhole, costFraction, fullWhole, fullFraction)
  return {
    kind = bucket, n = tonumber(n), nText = n, noFraction = n .. '000000000000',
    costWhole = tonumber(costWhole), costFraction = tonumber(costFraction),
    fullWhole = tonumber(fullWhole), fullFraction = tonumber(fullFraction),
    key = '', whole = 0, fraction = 0, converted = false,
  }
end

local function plusCost(rule, whole, fraction)
  whole, fraction = whole + rule.costWhole, fraction + rule.costFraction
  if fraction >= rule.n then return whole + 1, fraction - rule.n end
  return whole, fraction
end

-- Returns by how much a debt passes what the bucket holds.
local function excess(rule, whole, fraction)
  return whole - rule.fullWhole + (fraction > rule.fullFraction and 1 or 0)
end

-- Returns the time that rule needs to gain what the rate oldN gains in the given time.
local function convert(rule, whole, fraction, oldN)
  local parts = whole * oldN + fraction
  whole = math.floor(parts / rule.n)
  if whole > LONGEST_DEBT then return LONGEST_DEBT, 0 end
  return whole, math.max(0, parts - whole * rule.n)
end

function bucket.read(rule, calls)
  local state, whole, fraction = readState('GET', rule.key), 0, 0
  rule.converted = false
  if state then
    local fullAt, rest = match(state, '^(%d+) (%d+)$')
    if not fullAt then return nil end
    whole = fullAt - now
    if whole < 0 then
      whole = 0
    elseif rest ~= rule.noFraction then -- Most rates leave no fraction, and then there is nothing to parse.
      local storedN = sub(rest, 1, -13)
      fraction, rule.converted = tonumber(sub(rest, -12), 10), storedN ~= rule.nText and storedN ~= ''
      if rule.converted then whole, fraction = convert(rule, whole, fraction, tonumber(storedN)) end
      if fraction >= rule.n then fraction = rule.n - 1 end
    end
  end
  rule.whole, rule.fraction = whole, fraction
  for fit = 0, calls - 1 do
    whole, fraction = plusCost(rule, whole, fraction)
    if excess(rule, whole, fraction) > 0 then return fit end
  end
  return calls
end

function bucket.take(rule, calls)
  -- A refusal stores a new rate too. Otherwise the bucket would go on filling at the old one.
  if calls == 0 and not rule.converted then return end
  local whole, fraction = rule.whole, rule.fraction
  for _ = 1, calls do whole, fraction = plusCost(rule, whole, fraction) end
  rule.whole, rule.fraction = whole, fraction
  local rest = fraction == 0 and rule.noFraction or format('%s%012.0f', rule.nText, fraction)
  call('SET', rule.key, format('%.0f %s', now + whole, rest), 'PX', millis(whole + (fraction > 0 and 1 or 0)))
end

function bucket.wait(rule) return excess(rule, plusCost(rule, rule.whole, rule.fraction)) end

function bucket.usage(rule) return rule.whole, rule.fraction end
