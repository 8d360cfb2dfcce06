-- Hybrid: a bucket and a log that must both admit. State: the bucket's, then the log's.
-- A bucket as large as `calls` never binds, so the driver runs such a rule as a plain log.
function define.hy()
  local bucket, log = use('tb'), use('sl')

  -- A log that has had no bucket gets one as if all its charges were made with the last of them.
  local function with_bucket(plan, state, slot)
    if not state or string.byte(state) == BUCKET_FORMAT then return state end
    local _, room, reset = log.charge({ period = plan.period, calls = MOST, cost = 0 }, state, slot)
    return room < MOST and bucket.after(reset - plan.period, MOST - room) .. state
  end

  local function charge(plan, state, slot)
    state = with_bucket(plan, state, slot)
    local ready, room, reset, time, mark, front, expires, expired = bucket.charge(plan, state)
    local log_ready, log_room, log_reset, stamp, _, both, log_expires, log_expired =
      log.charge(plan, state, slot, time, front)

    if log_room < room then room = log_room end
    if log_reset > reset then reset = log_reset end
    if not (front and both) then return ready > log_ready and ready or log_ready, room, reset, 0, 0 end
    if log_expires > expires then expires = log_expires end
    return 0, room, reset, stamp, mark, both, expires,
      expired and log_expired and (expired > log_expired and expired or log_expired)
  end

  local function refund(plan, state, slot)
    local front, expires = bucket.refund(plan, state)
    local both, log_expires = log.refund(plan, state, slot)
    if not both then return end
    expires = math.max(expires or 0, log_expires)
    return front and front .. sub(both, BUCKET_SIZE + 1) or both, expires, expires
  end

  return { charge = charge, refund = refund }
end
