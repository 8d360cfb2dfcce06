-- The operations that begin and end a hold.
local book, operations = use('holds'), use('operations')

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
local function reserve(plan, key, side)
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
  operations.add_amount(units)
  return is_admitted
end

-- Out: the hold with this id, which is taken off the list; or nothing.
local function take(side, id)
  local holds = book.read(side)
  for index, hold in ipairs(holds) do
    if hold.id == id then
      table.remove(holds, index)
      book.write(side, holds)
      return hold
    end
  end
end

-- Use from a hold that the store does not know, as after a failover. Out: as `book.spend`.
local function spend_unknown(plan, key, used, time)
  local algorithm = plan.algorithm
  algorithm.open(plan, values[key], time, key)
  if now >= time + 2 * use('span')(plan) or algorithm.has_passed and algorithm.has_passed(time) then used = 0 end
  return used, operations.spend_at(plan, key, used, time)
end

-- Corrects the charge that was made when a hold lapsed. Out: as `book.spend`.
local function correct(plan, key, hold, used, time)
  if not book.is_in_its_window(hold) then return 0, 0, 0 end
  operations.refund(plan, key, hold.units - used, hold.stamp, hold.mark, used == 0)
  book.spend(plan, key, hold, used - hold.units, time)
  return math.min(used, hold.units), hold.stamp, hold.mark
end

-- Ends a hold. Details: its id, how much of it was used, and a time by which it was.
-- Answer: an admission, and how many units stand charged.
local function report(plan, key, side)
  local id, used, time
  id, used, time, cursor = decode('<ddd', arguments, cursor)
  time = math.min(time, now)
  local hold = take(side, id)
  book.held(plan, key, side)

  local units, stamp, mark
  if not hold then
    units, stamp, mark = spend_unknown(plan, key, used, time)
  elseif hold.charged_at > 0 then
    units, stamp, mark = correct(plan, key, hold, used, time)
  else
    units, stamp, mark = book.spend(plan, key, hold, used, time)
  end
  operations.admit_spent(plan, key, side, units, stamp, mark)
  operations.add_amount(units)
end

return { reserve = reserve, report = report }
