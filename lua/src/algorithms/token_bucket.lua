-- TokenBucket. It stores the debt, not the tokens left, so a changed `burst` keeps what was spent.
-- State: the times of the first charge, the latest change and the expiry; `burst` at that change; the
-- debt in whole tokens and in 1/period parts of one; a running total of all charges; and the debt that
-- a lowered `burst` has set aside. Hybrid keeps its log behind this, in the same string.
local STATE = '<BI6I6I6I5I5I5I6I5'
local TOTALS = 2 ^ 48
-- A huge debt with a slow refill must still give times that fit in six bytes.
local LONGEST = 36500 * 86400000

-- `whole_at` is when the debt is repaid, once that has been worked out.
local period, calls, burst, since, time, old_expiry, debt, parts, total, aside, whole_at

local function open(plan, value, at)
  period, calls, burst, whole_at = plan.period, plan.calls > 0 and plan.calls or 1, plan.burst, nil
  local format, size
  if value and #value >= BUCKET_SIZE then
    format, since, time, old_expiry, size, debt, parts, total, aside = decode(STATE, value)
  end
  if format ~= BUCKET_FORMAT or time > FUTURE then
    since, old_expiry, debt, parts, total, aside = at, nil, plan.cold_debt or 0, 0, 0, 0
    time = debt > 0 and cold_since > 0 and cold_since or at
  elseif size ~= burst then
    -- A smaller bucket is at worst empty, but for a real overdraft. The rest is owed again if it
    -- grows back, or a caller with two plans could switch between them to erase the debt.
    local owed, most = math.min(debt + aside, MOST), burst + math.max(debt - size, 0)
    if owed < most then debt, aside = owed, 0 else debt, parts, aside = most, 0, owed - most end
  end

  if at > time then
    local refill, refill_parts = muldiv(at - time, calls, period)
    time, debt, parts = at, debt - refill, parts - refill_parts
    if parts < 0 then debt, parts = debt - 1, parts + period end
    if debt < 0 then debt, parts, aside = 0, 0, aside + debt > 0 and aside + debt or 0 end
  end
  return burst - debt - (parts > 0 and 1 or 0)
end

-- Out: when `tokens`, and the parts of one that are owed, will have been refilled.
local function refilled_at(tokens)
  local wait, remainder = muldiv(tokens, period, calls)
  remainder = remainder + parts
  wait = wait + (remainder + -remainder % calls) / calls
  return time + (wait < LONGEST and wait or LONGEST)
end

local function ready_at(cost)
  return refilled_at(debt + cost - burst)
end

local function spend(cost)
  debt, total = debt + cost, (total + cost) % TOTALS
  if debt > MOST then debt = MOST end
  whole_at = refilled_at(debt)
  return time, total
end

local function outlook()
  if not whole_at then
    whole_at = refilled_at(debt)
  end
  local next_token = parts > 0 and parts or debt > 0 and period or 0
  return whole_at, time + (next_token + -next_token % calls) / calls
end

-- Refill may have repaid the charge already, and giving it back again would erase someone else's.
-- Two amounts are surely still owed: the charge less all refill since, and any debt that later
-- charges do not explain. The larger of them is given back.
local function refund(amount, charged_at, total_then, is_all)
  if not old_expiry or charged_at < since or charged_at > time then return false end
  local function lower_to(new_debt, new_parts)
    if new_debt < debt or new_debt == debt and new_parts < parts then debt, parts = new_debt, new_parts end
  end

  local without, without_parts = debt - amount, parts
  local later = (total - total_then) % TOTALS
  if without >= later then lower_to(without, without_parts) else lower_to(later, 0) end

  local refill, refill_parts = muldiv(time - charged_at, calls, period)
  refill_parts = refill_parts + without_parts
  lower_to(without + refill + floor(refill_parts / period), refill_parts % period)

  if debt < 0 then debt, parts = 0, 0 end
  -- The newest charge leaves the total only with its last refund, or another would misread `later`.
  if later == 0 and is_all then total = (total - amount) % TOTALS end
  return burst - debt - (parts > 0 and 1 or 0)
end

-- The expiry is on a grid of periods, so that most writes leave it as it is.
local function pack()
  if not whole_at then
    whole_at = refilled_at(debt)
  end
  local expires = old_expiry
  if not expires or expires < whole_at then expires = whole_at + -whole_at % period end
  return encode(STATE, BUCKET_FORMAT, since, time, expires, burst, debt, parts, total, aside), expires, old_expiry
end

local function most_to_owe()
  return burst - debt - (parts > 0 and 1 or 0) + calls - 1
end

-- Out: the state of a boundless bucket from which `spent` was taken at `at`. `open` fits it to a rule.
local function after(at, spent)
  return encode(STATE, BUCKET_FORMAT, at, at, 0, MOST, spent, 0, 0, 0)
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  most_to_owe = most_to_owe, after = after,
}
