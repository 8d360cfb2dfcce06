-- Ends a hold.
local book, late_use = use('holds'), use('late_use')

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
  return used, late_use.spend_at(plan, key, used, time)
end

-- Corrects the charge that was made when a hold lapsed. Out: as `book.spend`.
local function correct(plan, key, hold, used, time)
  if not book.is_in_its_window(hold) then return 0, 0, 0 end
  local algorithm, unused = plan.algorithm, hold.units - used
  algorithm.open(plan, values[key], now, key)
  if unused > 0 and algorithm.refund(unused, hold.stamp, hold.mark, used == 0) then save(key, algorithm.pack()) end
  book.spend(plan, key, hold, -unused, time)
  return math.min(used, hold.units), hold.stamp, hold.mark
end

-- Details: the hold's id, how much of it was used, and a time by which it was.
-- Answer: an admission, and how many units stand charged.
return function(plan, key, side)
  local id, used, time
  id, used, time, cursor = decode('<ddd', arguments, cursor)
  time = math.min(time, now)
  -- Other holds that have lapsed are left for the next check, since their own reports may be right behind.
  local hold = take(side, id)

  local units, stamp, mark
  if not hold then
    units, stamp, mark = spend_unknown(plan, key, used, time)
  elseif hold.charged_at > 0 then
    units, stamp, mark = correct(plan, key, hold, used, time)
  else
    units, stamp, mark = book.spend(plan, key, hold, used, time)
  end
  late_use.answer(plan, key, side, units, stamp, mark)
end
