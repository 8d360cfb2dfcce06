local late_use = use('late_use')

-- Charges what a server admitted alone, but nothing whose window or period has passed.
-- Details: the units, and when they were spent. Answer: an admission, and how many were charged.
return function(plan, key, side)
  local algorithm = plan.algorithm
  local units, time
  units, time, cursor = decode('<dd', arguments, cursor)
  time = math.min(time, now)
  if plan.has_holds and values[side] then use('holds').held(plan, key, side) end

  algorithm.open(plan, values[key], time, key)
  local is_in_period = algorithm.window_end or now < time + plan.period
  if not is_in_period or algorithm.has_passed and algorithm.has_passed(time) then
    units = 0
  elseif algorithm.most_to_owe then
    units = math.max(math.min(units, algorithm.most_to_owe()), 0)
  end
  late_use.answer(plan, key, side, units, late_use.spend_at(plan, key, units, time))
end
