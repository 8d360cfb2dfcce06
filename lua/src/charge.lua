-- An algorithm is a module, named by its code in keys. It works on one budget at a time: `open` reads
-- the budget into the module's own variables, and the other functions act on those. No algorithm stores
-- anything. shortcut.lua says what it asks of the functions that a charge calls.
--
-- open(plan, value, time, key, side)  -> room, which is what can be spent; below zero in an overdraft.
--                                        Time stays at the budget's latest change if that is later.
-- ready_at(cost)                      -> the first time at which a cost above the room fits
-- spend(cost)                         -> stamp, mark: the receipt by which `refund` finds this charge
-- outlook()                           -> when the budget is whole again; when its room next grows
-- refund(amount, stamp, mark, is_all) -> the room after giving that back; false if none of the charge is left
-- pack()                              -> the value to store, its expiry, and the expiry it had, if any
--
-- Some also have these, which matter to use that is told late:
--
-- has_passed(time)                    -> whether a charge made then no longer counts
-- window_end()                        -> the end of the open window, with which its holds end too
-- most_to_owe()                       -> the largest charge whose overdraft ends within one period

-- The operation that most checks are: spends plan.cost if it fits, or only says so if plan.is_dry.
-- In: a plan, and the check's two keys, as for every operation. Out: whether it was admitted.
local function charge(plan, key, side)
  local shortcut, is_admitted = not (values[side] or lists and lists[key]) and plan.shortcut, nil
  --#shortcut
  if is_admitted ~= nil then return is_admitted end

  local algorithm, cost = plan.algorithm or use(plan.shortcut), plan.cost
  plan.algorithm = algorithm
  local held = plan.has_holds and values[side] and use('holds').held(plan, key, side) or 0
  local room = algorithm.open(plan, values[key], now, key, side)

  -- Only a ban can refuse what surely fits.
  if cost > room - held or plan.ban and values[side] then
    local reason, wait_end = use('refusals')(plan, side, room, held)
    if reason then
      refuse(reason, room, wait_end)
      return false
    end
  end

  local stamp, mark = 0, 0
  if cost > 0 then
    stamp, mark = algorithm.spend(cost)
    if not plan.is_dry then save(key, algorithm.pack()) end
  end
  admit(stamp, mark, room, algorithm.outlook())
  if plan.pending then use('ban').add_pending(plan, side) end
  return true
end

