-- The part of a plan that a lone charge under a simple rule does not have.

-- A plan's place in a stack. 0 is none.
local LAST = 2

-- Reads the rest of one plan, and adds to it the fields that it needs of these:
--   run              its operation, if not `charge`: its algorithm's own, or a file in operations/
--   is_dry           it spends nothing
--   starts_no_ban    a refusal starts no ban, though one that stands is honoured
--   is_shadow        its refusal does not refuse its stack
--   cold_debt        what a bucket with no state lacks when the warm-up begins
--   ban, pending     a ban's length; the change in what may yet be refunded, and so cannot cause one
--   anchor, zone     when some fixed window starts, or 'first'; how far its calendar is ahead of UTC
return function()
  local index, op, stack_place, is_shadow, is_waiting, opens_at_first, anchor, zone, cold_debt, ban, pending
  index, op, stack_place, is_shadow, is_waiting, opens_at_first, anchor, zone, cold_debt, ban, pending, cursor =
    decode('<BsBBBBddddd', arguments, cursor)
  local plan = plans[index]

  if op == 'peek' or is_waiting == 1 then plan.starts_no_ban = true end
  if op == 'peek' or op == 'judge' then plan.is_dry = true end
  if is_shadow == 1 then plan.is_shadow = true end
  if cold_debt > 0 then plan.cold_debt = cold_debt end
  if ban > 0 then plan.ban, plan.pending = ban, pending ~= 0 and pending end
  if opens_at_first == 1 or anchor ~= 0 or zone ~= 0 then
    plan.anchor, plan.zone = opens_at_first == 1 and 'first' or anchor, zone
  end

  local has_shortcut = not (plan.is_dry or plan.pending) and plan.cost > 0
  if op ~= 'charge' or not has_shortcut then plan.algorithm = use(plan.shortcut) end
  if not has_shortcut then plan.shortcut = false end
  if op ~= 'charge' and not plan.is_dry then plan.run = plan.algorithm[op] or use(op) end
  if stack_place > 0 then use('stack')(plan, stack_place == LAST) end
end
