-- A charge that meets no ban and no hold, as most do.
-- In: `plan` and `key`. Out: `is_admitted`, which stays nil if the shortcut gives up.
--
-- The build writes the algorithm's functions out in here, where its variables are registers and no
-- call is made. That takes over a fifth off a check. A line of theirs that needs another module, by `use`,
-- gives up instead, and `charge` does it all. For this, those functions and their helpers:
--   return only on their last line, and at most three values
--   call each other only as a whole line: `f(x)`, `a, b = f(x)` or `local a, b = f(x)`
--   leave their parameters as they are, if a caller passes variables of just those names
--   have `use` only in a one-line `if`, after `then`, or on a line that an `if` guards
local cost = plan.cost
local room = algorithm.open(plan, values[key], now, key)
if cost <= room then
  local stamp, mark = algorithm.spend(cost)
  local whole_at, more_at = algorithm.outlook()
  local value, expires, old_expiry = algorithm.pack()
  save(key, value, expires, old_expiry)
  admit(stamp, mark, room, whole_at, more_at)
  is_admitted = true
elseif cost <= plan.burst and not plan.ban then
  local wait_end = algorithm.ready_at(cost)
  refuse(EXCEEDED, room, wait_end)
  is_admitted = false
end
