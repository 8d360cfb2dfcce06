-- Concurrency: a log whose period is the lease. A release refunds the holder's entry, and a renewal
-- refunds it and charges it again.
local log = use('sl')

local function charge(plan, state, slot)
  local stamp, room, reset, mark, spent, expires, expired = log.charge(plan, state, slot)
  -- Any holder may leave at any moment, so the end of a lease is too long a wait to announce.
  if stamp < 0 then reset = math.min(reset, now + 1000) end
  return stamp, room, reset, mark, spent, expires, expired
end

return { charge = charge, refund = log.refund }
