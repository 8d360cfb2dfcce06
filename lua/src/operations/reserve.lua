-- Begins a hold.
local book = use('holds')

-- Every check of a budget reads its holds, so there are never more than this, lapsed ones included.
local MOST_HOLDS = 256

-- How much a new hold may have: half of what is free in the upper half of the budget. So holds dry up
-- long before a caller is refused.
local function grantable(plan, holds, free)
  if now < holds.waits_until or #holds >= MOST_HOLDS then return 0 end
  return math.max(floor((free - plan.burst / 2) / 2), 0)
end

-- A charge that also asks for a hold. Details: its id, units and life, and the patience for its report.
-- Answer: the charge's, and the units granted. Out: whether the charge was admitted.
return function(plan, key, side)
  local algorithm = plan.algorithm
  local id, wanted, life, patience
  id, wanted, life, patience, cursor = decode('<dddd', arguments, cursor)
  local is_admitted, units = charge(plan, key, side), 0

  if is_admitted and plan.has_holds then
    local held, holds = book.held(plan, key, side), book.read(side)
    units = math.min(wanted, grantable(plan, holds, algorithm.open(plan, values[key], now, key) - held))
    if units > 0 then
      local lapses = now + life + patience
      holds[#holds + 1] = {
        id = id, units = units, ends = now + life, lapses = lapses,
        window_end = algorithm.window_end and algorithm.window_end() or 0, charged_at = 0, stamp = 0, mark = 0,
      }
      book.keep_for(plan, holds, math.max(lapses, (algorithm.outlook())))
      book.write(side, holds)
    end
  end
  add_amount(units)
  return is_admitted
end
