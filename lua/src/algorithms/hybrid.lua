-- Hybrid: a bucket and a log that must both admit. State: the bucket's, then the log's.
function define.hy()
  local bucket, log = use('tb'), use('sl')
  local charge_bucket, charge_log, OFFSET = bucket.charge, log.charge, bucket.size

  local function charge(plan, state, slot)
    local ready, room, reset, time, mark, front, expires, expired = charge_bucket(plan, state)
    local log_ready, log_room, log_reset, stamp, _, both, log_expires, log_expired =
      charge_log(plan, state, slot, OFFSET, time, front)

    if log_room < room then room = log_room end
    if log_reset > reset then reset = log_reset end
    if not (front and both) then return ready > log_ready and ready or log_ready, room, reset, 0, 0 end
    if log_expires > expires then expires = log_expires end
    return 0, room, reset, stamp, mark, both, expires,
      expired and log_expired and (expired > log_expired and expired or log_expired)
  end

  local function refund(plan, state, slot)
    local front, expires = bucket.refund(plan, state)
    local both, log_expires = log.refund(plan, state, slot, OFFSET)
    if not both then return end
    return front and front .. sub(both, OFFSET + 1) or both, math.max(expires or 0, log_expires)
  end

  return { charge = charge, refund = refund }
end
