-- The part of a plan that a lone charge under a simple rule does not have.

-- The module of each operation that is not a charge.
local MODULES = {
  charge_many = 'operations', settle = 'operations', reset = 'operations', write_back = 'operations',
  reserve = 'reservations', report = 'reservations', places = 'cc', probe = 'probe',
}
-- A plan's place in a stack. 0 is none.
local LAST = 2

-- Reads the rest of one plan, and adds to it the fields that it needs of these:
--   is_dry, is_peek  it spends nothing; nor does it start a ban
--   is_shadow        its refusal does not refuse its stack
--   cold_debt        what a bucket with no state lacks when the warm-up begins
--   ban, pending     a ban's length; the change in what may yet be refunded, and so cannot cause one
--   anchor, zone     when some fixed window starts, or 'first'; how far its calendar is ahead of UTC
local function read_rest()
  local index, op, stack_place, is_shadow, opens_at_first, anchor, zone, cold_debt, ban, pending
  index, op, stack_place, is_shadow, opens_at_first, anchor, zone, cold_debt, ban, pending, cursor =
    decode('<BsBBBddddd', arguments, cursor)
  local plan = plans[index]

  if op == 'peek' then plan.is_peek = true end
  if op == 'peek' or op == 'judge' then plan.is_dry = true end
  if is_shadow == 1 then plan.is_shadow = true end
  if cold_debt > 0 then plan.cold_debt = cold_debt end
  if ban > 0 then plan.ban, plan.pending = ban, pending ~= 0 and pending end
  if opens_at_first == 1 or anchor ~= 0 or zone ~= 0 then
    plan.anchor, plan.zone = opens_at_first == 1 and 'first' or anchor, zone
  end

  if plan.is_dry or plan.pending or plan.cost == 0 then plan.shortcut = false end
  if MODULES[op] then plan.run = use(MODULES[op])[op] end
  if stack_place > 0 then use('stack').join(plan, stack_place == LAST) end
end

return { read_rest = read_rest }
