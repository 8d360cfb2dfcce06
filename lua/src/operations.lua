-- The operations on a budget besides a single charge. Each takes a plan and its check's two keys, and
-- reads its own details from ARGV[1].

-- Adds a number to the answer that was just given.
local function add_amount(amount)
  reply_length = reply_length + 1
  reply[reply_length] = amount
end

-- Charges the budget's lapsed holds. Out: how much is still held.
local function held(plan, key, side)
  return plan.has_holds and values[side] and use('holds').held(plan, key, side) or 0
end

-- Spends `amount` as of `time`, whether it fits or not. Out: the receipt.
local function spend_at(plan, key, amount, time)
  if amount <= 0 then return 0, 0 end
  local algorithm = plan.algorithm
  algorithm.open(plan, values[key], time, key)
  local stamp, mark = algorithm.spend(amount)
  save(key, algorithm.pack())
  return stamp, mark
end

-- Gives back `amount` of the charge with this receipt, as far as that still counts.
local function refund(plan, key, amount, stamp, mark, is_all)
  if amount <= 0 then return end
  local algorithm = plan.algorithm
  algorithm.open(plan, values[key], now, key)
  if algorithm.refund(amount, stamp, mark, is_all) then save(key, algorithm.pack()) end
end

-- Answers for `amount` that was spent whether it fitted or not, with the budget as it is now.
local function admit_spent(plan, key, side, amount, stamp, mark)
  local room = plan.algorithm.open(plan, values[key], now, key)
  local whole_at, more_at = plan.algorithm.outlook()
  admit(stamp, mark, room + amount, whole_at, more_at)
  if room < 0 and plan.has_holds and values[side] then use('holds').outlast(plan, side, whole_at) end
end

-- Spends as many of several equal charges as fit, in one go.
-- Details: how many. Answer: one admission for all that fit, their number, and a refusal for any others.
local function charge_many(plan, key, side)
  local algorithm = plan.algorithm
  local wanted
  wanted, cursor = decode('<d', arguments, cursor)
  local held_units = held(plan, key, side)
  local room = algorithm.open(plan, values[key], now, key, side)
  local fitting = math.max(math.min(wanted, floor((room - held_units) / plan.cost)), 0)

  local stamp, mark = 0, 0
  if fitting > 0 then
    stamp, mark = algorithm.spend(fitting * plan.cost)
    save(key, algorithm.pack())
  end
  admit(stamp, mark, room, algorithm.outlook())
  add_amount(fitting)
  if fitting < wanted then charge(plan, key, side) end
end

-- Gives back part of a charge, then spends more whether it fits or not.
-- Details: the refund; whether that is the whole charge; the extra; and the charge's time and receipt.
local function settle(plan, key, side)
  local amount, is_all, extra, charged_at, stamp, mark
  amount, is_all, extra, charged_at, stamp, mark, cursor = decode('<dddddd', arguments, cursor)
  held(plan, key, side)
  refund(plan, key, amount, stamp, mark, is_all == 1)
  admit_spent(plan, key, side, extra, spend_at(plan, key, extra, now))
  if plan.pending then use('ban').confirm(plan, side, charged_at) end
end

-- Charges what a server admitted alone, but nothing whose window or period has passed.
-- Details: the units, and when they were spent. Answer: an admission, and how many were charged.
local function write_back(plan, key, side)
  local algorithm = plan.algorithm
  local units, time
  units, time, cursor = decode('<dd', arguments, cursor)
  time = math.min(time, now)
  held(plan, key, side)

  algorithm.open(plan, values[key], time, key)
  local is_in_period = algorithm.window_end or now < time + plan.period
  if not is_in_period or algorithm.has_passed and algorithm.has_passed(time) then
    units = 0
  elseif algorithm.most_to_owe then
    units = math.max(math.min(units, algorithm.most_to_owe()), 0)
  end
  admit_spent(plan, key, side, units, spend_at(plan, key, units, time))
  add_amount(units)
end

-- Deletes a budget and what is kept beside it. Details: the key of its holds, or 0.
local function reset(plan, key, side)
  local holds_key
  holds_key, cursor = decode('<d', arguments, cursor)
  for _, deleted in ipairs({ key, side, holds_key }) do
    if deleted > 0 then values[deleted], expiries[deleted] = '', now end
  end
  if lists then lists[key], lists[side] = nil, nil end
  admit(0, 0, plan.burst, now, now)
end

return {
  charge_many = charge_many, settle = settle, write_back = write_back, reset = reset,
  add_amount = add_amount, spend_at = spend_at, refund = refund, admit_spent = admit_spent,
}
