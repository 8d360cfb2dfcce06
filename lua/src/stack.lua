-- Makes the checks of a stack all or nothing, and applies their bans. Each spends as it goes, and a
-- refusal takes back what those before it stored.
local undo, undo_length, refused = {}, 0, false

local function remember(slot)
  local at = undo_length
  undo[at + 1], undo[at + 2], undo[at + 3], undo_length = slot, states[slot], expiries[slot] or false, at + 3
end

local function run(plan, state, slot, at)
  local ban_slot, goes_on = plan.bans and checks[at + 2] or 0, checks[at + 3] == 1
  local stamp, room, reset, mark, spent, expires, expired = plan.alone(plan, state, slot, at)
  if ban_slot > 0 then stamp, reset = plan.bans.judge(plan, ban_slot, stamp, room, reset) end

  if stamp < 0 or refused then
    spent, refused = nil, refused or not plan.shadow
  else
    if spent and goes_on then remember(slot) end
    if ban_slot > 0 and plan.pending ~= 0 then
      if goes_on then remember(ban_slot) end
      plan.bans.add_pending(plan, ban_slot, reset)
    end
  end

  if not goes_on then
    for first = 1, refused and undo_length or 0, 3 do
      states[undo[first]], expiries[undo[first]] = undo[first + 1], undo[first + 2]
    end
    undo_length, refused = 0, false
  end
  return stamp, room, reset, mark, spent, expires, expired
end

return function(plan, op, shadow, ban, pending)
  plan.run, plan.alone = run, plan.run
  if shadow then plan.shadow = true end
  if ban > 0 then
    local is_dry = op == 'peek' or op == 'doomed'
    plan.bans, plan.op, plan.ban, plan.pending = use('ban'), op, ban, is_dry and 0 or pending
  end
end
