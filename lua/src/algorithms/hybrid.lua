-- Hybrid: a bucket and a log that must both admit. State: the bucket's, then the log's.
-- A bucket as large as `calls` never binds, so the driver runs such a rule as a plain log.
local bucket, log, byte = use('tb'), use('sl'), string.byte

-- A log that has had no bucket gets one as if all its charges were made with the last of them.
local function with_bucket(plan, state, slot)
  local _, room, reset = log.charge({ period = plan.period, calls = MOST, cost = 0 }, state, slot)
  return room < MOST and bucket.after(reset - plan.period, MOST - room) .. state
end

local function charge(plan, state, slot)
  if state and byte(state) ~= BUCKET_FORMAT then state = with_bucket(plan, state, slot) end
  local time, room, reset, mark, front, expires, expired = bucket.charge(plan, state)
  local stamp, log_room, log_reset, _, both, log_expires, log_expired = log.charge(plan, state, slot, nil, time, front)

  if log_room < room then room = log_room end
  if time < 0 or stamp < 0 then
    return EXCEEDED, room, math.max(time < 0 and reset or 0, stamp < 0 and log_reset or 0), 0
  end
  if log_reset > reset then reset = log_reset end
  if not both then return 0, room, reset, 0 end
  return stamp, room, reset, mark, both, log_expires > expires and log_expires or expires,
    expired and log_expired and (expired > log_expired and expired or log_expired)
end

local function refund(plan, state, slot)
  local front, expires = bucket.refund(plan, state)
  local both, log_expires, log_expired = log.refund(plan, state, slot)
  if not both then return end
  expires = math.max(expires or 0, log_expires)
  return front and front .. sub(both, BUCKET_SIZE + 1) or both, expires, log_expired and expires
end

local function overdraft(plan) return plan.calls - 1 end

return { overdraft = overdraft, charge = charge, refund = refund }
