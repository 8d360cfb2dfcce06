-- Concurrency: a log whose period is the lease. A release refunds the holder's entry, and a renewal
-- refunds it and charges it again.
function define.cc()
  local log = use('sl')

  -- Any holder may leave at any moment, so the end of a lease is too long a wait to announce.
  local function soon(ready, ...)
    return math.min(ready, now + 1000), ...
  end

  local function charge(plan, state, slot)
    return soon(log.charge(plan, state, slot))
  end

  return { charge = charge, refund = log.refund }
end
