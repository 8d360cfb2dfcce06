-- Decides whether and why a charge is refused, once it is known that it may be.

-- In:  the plan, whose budget is open; the side key; the budget's room, and how much of that is held.
-- Out: the reason and the end of the wait, or nothing if the charge is admitted after all.
return function(plan, side, room, held)
  local algorithm, cost = plan.algorithm, plan.cost
  if cost > plan.burst then return TOO_COSTLY, (algorithm.outlook()) end
  -- Even a charge that does not fit waits for the holds, since its true wait depends on their use.
  if held > 0 and cost > 0 then return RESERVED, use('holds').wait(plan, side) end

  local ready_at = cost > room and algorithm.ready_at(cost)
  local ban_end = plan.ban and use('ban').judge(plan, side, room)
  if ban_end then return BANNED, math.max(ban_end, ready_at or 0) end
  if ready_at then return EXCEEDED, ready_at end
end
