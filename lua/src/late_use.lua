-- Charges use that has happened already, whether it fits or not.

-- Spends `amount` as of `time`, whether it fits or not. Out: the receipt.
local function spend_at(plan, key, amount, time)
  if amount <= 0 then return 0, 0 end
  local algorithm = plan.algorithm
  algorithm.open(plan, values[key], time, key)
  local stamp, mark = algorithm.spend(amount)
  save(key, algorithm.pack())
  return stamp, mark
end

-- Answers for `amount` that was spent: an admission with the budget as it is now, and the amount.
local function answer(plan, key, side, amount, stamp, mark)
  local room = plan.algorithm.open(plan, values[key], now, key)
  local whole_at, more_at = plan.algorithm.outlook()
  admit(stamp, mark, room + amount, whole_at, more_at)
  add_amount(amount)
  if room < 0 and plan.has_holds and values[side] then use('holds').outlast(plan, side, whole_at) end
end

return { spend_at = spend_at, answer = answer }
