-- In: a plan. Out: about how long a charge counts. That is a period, or as many of them as an empty
-- bucket takes to fill.
return function(plan)
  local period = plan.period > 0 and plan.period or 31 * DAY
  return math.min(period * math.ceil(math.max(plan.burst, 1) / math.max(plan.calls, 1)), 36500 * DAY)
end
