-- Decides whether and why a charge is refused, once it is known that it may be.

-- The reasons are below zero, which tells a refusal from an admission's stamp.
local EXCEEDED, BANNED, TOO_COSTLY, RESERVED = -1, -2, -3, -4

-- In:  the plan, whose budget is open; the side key; the budget's room, and how much of that is held.
-- Out: the reason and the end of the wait, or nothing if the charge is admitted after all.
local function judge(plan, side, room, held)
  local algorithm, cost = plan.algorithm, plan.cost
  if cost > plan.burst then return TOO_COSTLY, (algorithm.outlook()) end
  -- Even a charge that does not fit waits for the holds, since its true wait depends on their use.
  if held > 0 and cost > 0 then return RESERVED, use('holds').wait(plan, side) end

  local ready_at = cost > room and algorithm.ready_at(cost)
  local ban_end = plan.ban and use('ban').judge(plan, side, room)
  if ban_end then return BANNED, math.max(ban_end, ready_at or 0) end
  if ready_at then return EXCEEDED, ready_at end
end

-- In:  as for `judge`.
-- Out: whether the charge is refused. If so, it is answered: the reason, the room, the end of the wait.
local function refuse(plan, side, room, held)
  local reason, wait_end = judge(plan, side, room, held)
  if not reason then return false end
  reply[reply_length + 1], reply[reply_length + 2], reply[reply_length + 3] = reason, room, wait_end
  reply_length = reply_length + 3
  return true
end

return { refuse = refuse }
