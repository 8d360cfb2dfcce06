-- TokenBucket. It stores the debt, not the tokens left, so a changed `burst` keeps what was spent.
-- State: the times of the first charge, the latest change and the expiry; `burst` at that change;
-- the debt in whole tokens and in 1/period parts of one; a running total of all charges;
-- and the debt that a lowered `burst` has set aside.
local STATE, muldiv = '<BI6I6I6I5I5I5I6I5', use('muldiv')
local TOTALS = 2 ^ 48
-- A huge debt with a slow refill must still give times that fit in six bytes.
local LONGEST = 36500 * DAY

-- The state as of now. Hybrid keeps its log behind it, in the same string.
local function read(plan, state)
  local format, since, last, expired, size, debt, parts, total, aside
  if state and #state >= BUCKET_SIZE then
    format, since, last, expired, size, debt, parts, total, aside = decode(STATE, state)
  end
  if format ~= BUCKET_FORMAT or last > FUTURE then
    since, expired, debt, parts, total, aside = now, nil, plan.cold_debt, 0, 0, 0
    last = debt > 0 and cold_since > 0 and cold_since or now
  elseif size ~= plan.burst then
    -- A smaller bucket is at worst empty, but for a real overdraft. The rest is owed again if it
    -- grows back, or a caller with two plans could switch between them to erase the debt.
    local owed, most = math.min(debt + aside, MOST), plan.burst + math.max(debt - size, 0)
    if owed < most then debt, aside = owed, 0 else debt, parts, aside = most, 0, owed - most end
  end
  if now <= last then return since, last, debt, parts, total, expired, aside end

  local refill, refill_parts = muldiv(now - last, plan.calls, plan.period)
  debt, parts = debt - refill, parts - refill_parts
  if parts < 0 then debt, parts = debt - 1, parts + plan.period end
  if debt < 0 then debt, parts, aside = 0, 0, aside + debt > 0 and aside + debt or 0 end
  return since, now, debt, parts, total, expired, aside
end

local function time_to_refill(plan, tokens, parts)
  local wait, remainder = muldiv(tokens, plan.period, plan.calls)
  local calls, rest = plan.calls, remainder + parts
  wait = wait + (rest + -rest % calls) / calls
  return wait < LONGEST and wait or LONGEST
end

local function charge(plan, state)
  local since, time, debt, parts, total, expired, aside = read(plan, state)
  local burst, cost = plan.burst, plan.cost
  local room = burst - debt - (parts > 0 and 1 or 0)
  if cost > room and not plan.forced then
    return EXCEEDED, room, time + time_to_refill(plan, debt + cost - burst, parts), 0
  end
  if cost == 0 then return time, room, time + time_to_refill(plan, debt, parts), total end

  debt, total = debt + cost, (total + cost) % TOTALS
  if debt > MOST then debt = MOST end
  local reset = time + time_to_refill(plan, debt, parts)
  local expires = expired
  if not expired or expired < reset then expires = reset + -reset % plan.period end
  return time, room, reset, total,
    encode(STATE, BUCKET_FORMAT, since, time, expires, burst, debt, parts, total, aside), expires, expired
end

-- Refill may have repaid the charge already, and giving it back again would erase someone else's.
-- Two amounts are surely still owed: the charge less all refill since, and any debt that later
-- charges do not explain. The larger of them is given back.
local function refund(plan, state)
  local since, time, debt, parts, total, expires, aside = read(plan, state)
  if not expires or plan.stamp < since or plan.stamp > time then return end
  local function lower_to(new_debt, new_parts)
    if new_debt < debt or new_debt == debt and new_parts < parts then debt, parts = new_debt, new_parts end
  end

  local without, without_parts = debt - plan.refund, parts
  local later = (total - plan.mark) % TOTALS
  if without >= later then lower_to(without, without_parts) else lower_to(later, 0) end

  local refill, refill_parts = muldiv(time - plan.stamp, plan.calls, plan.period)
  refill_parts = refill_parts + without_parts
  lower_to(without + refill + floor(refill_parts / plan.period), refill_parts % plan.period)

  if debt < 0 then debt, parts = 0, 0 end
  if later == 0 then total = (total - plan.refund) % TOTALS end
  return encode(STATE, BUCKET_FORMAT, since, time, expires, plan.burst, debt, parts, total, aside), expires, expires
end

-- The state of a boundless bucket from which `spent` was taken at `time`. `read` fits it to the rule.
local function after(time, spent)
  return encode(STATE, BUCKET_FORMAT, now, time, 0, MOST, spent, 0, 0, 0)
end

local function overdraft(plan) return plan.calls - 1 end

return { overdraft = overdraft, charge = charge, refund = refund, after = after }
