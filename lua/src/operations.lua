-- What a plan can ask for besides a plain charge. Each answers as an algorithm's `charge` does.

-- A cost above the whole budget never fits.
local function never(plan, state, slot, at)
  plan.cost, plan.forced = 0, true
  local _, room, reset = plan.algorithm.charge(plan, state, slot, at)
  return TOO_COSTLY, room, reset, 0
end

-- Spends nothing. It also judges the rest of a stack that is already refused, which is 'doomed'.
local function peek(plan, state, slot, at)
  local stamp, room, reset, mark = plan.algorithm.charge(plan, state, slot, at)
  return stamp, room, reset, mark
end

-- Gives back plan.refund, then spends plan.cost whether it fits or not.
local function settle(plan, state, slot)
  plan.refund, plan.time, plan.stamp, plan.mark, cursor = decode('<dddd', ARGV[1], cursor)
  local refunded, expires, expired
  if plan.refund > 0 then refunded, expires, expired = plan.algorithm.refund(plan, state, slot) end
  if plan.cost == 0 then return 0, 0, 0, 0, refunded, expires, expired end
  local stamp, room, reset, mark, spent, spent_expires = plan.algorithm.charge(plan, refunded or state, slot)
  return stamp, room, reset, mark, spent, spent_expires
end

-- Spends as many of plan.times equal charges as fit, in one go. The room that it found tells how many.
local function fill(plan, state, slot, at)
  local each = plan.cost
  plan.cost = 0
  local _, room = plan.algorithm.charge(plan, state, slot, at)
  plan.cost = each * math.max(math.min(plan.times, floor(room / each)), 0)
  local stamp, _, reset, mark, spent, expires, expired = plan.algorithm.charge(plan, state, slot, at)
  plan.cost = each
  return stamp, room, reset, mark, spent, expires, expired
end

local function write_back(plan, state, slot, at)
  local spent_at, real_now, units, algorithm = nil, now, plan.cost, plan.algorithm
  spent_at, cursor = decode('<d', ARGV[1], cursor)
  spent_at = math.min(spent_at, now)
  if algorithm.has_passed then
    if algorithm.has_passed(plan, state, spent_at) then return 0, 0, now, 0 end
  elseif spent_at + plan.period <= now then
    return 0, 0, now, 0
  end
  now = spent_at
  if algorithm.overdraft then
    plan.cost = 0
    local _, room = algorithm.charge(plan, state, slot, at)
    plan.cost = math.max(math.min(units, room + algorithm.overdraft(plan)), 0)
  end
  local stamp, room, reset, mark, spent, expires = algorithm.charge(plan, state, slot, at)
  now, plan.cost = real_now, units
  return stamp, room, reset, mark, spent, expires
end

return function(plan, op, times)
  if op == 'charge' or op == 'peek' or op == 'doomed' then
    plan.run = plan.cost > plan.burst and never or peek
  else
    plan.run = op == 'write_back' and write_back or op == 'settle' and settle or op == 'fill' and fill
      or plan.algorithm[op] or use('upkeep')[op]
    plan.forced, plan.times = true, times
  end
end
