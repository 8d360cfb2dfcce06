-- Hybrid: a bucket and a log that must both admit. State: the bucket's, then the log's.
-- A bucket as large as `calls` never binds, so such a rule is sent as a plain log.
local bucket, sliding_log = use('tb'), use('sl')
local log, byte = sliding_log.log, string.byte

-- `has_bucket` is false while the bucket is only worked out from the log.
local bucket_room, log_room, has_bucket

local function open(plan, value, time, key)
  log_room = sliding_log.open(plan, value, time, key)
  has_bucket = value and byte(value) == BUCKET_FORMAT
  -- A log that has had no bucket gets one as if all its charges were made with the last of them.
  if not has_bucket then value = log.spent > 0 and bucket.after(log.last, log.spent) end
  bucket_room = bucket.open(plan, value, log.time)
  return bucket_room < log_room and bucket_room or log_room
end

local function ready_at(cost)
  local bucket_ready = cost > bucket_room and bucket.ready_at(cost) or 0
  return math.max(bucket_ready, cost > log_room and sliding_log.ready_at(cost) or 0)
end

local function spend(cost)
  has_bucket = true
  local _, total = bucket.spend(cost)
  return sliding_log.spend(cost), total
end

-- The room grows when that of the tighter part does.
local function outlook()
  local whole_at, more_at = bucket.outlook()
  local log_whole_at, log_more_at = sliding_log.outlook()
  if log_room < bucket_room or log_room == bucket_room and log_more_at > more_at then more_at = log_more_at end
  return whole_at > log_whole_at and whole_at or log_whole_at, more_at
end

local function refund(amount, stamp, mark, is_all)
  if not sliding_log.refund(amount, stamp) then return false end
  bucket.refund(amount, stamp, mark, is_all)
  return true
end

local function pack()
  if not has_bucket then return sliding_log.pack() end
  local front, expires, old_expiry = bucket.pack()
  local value, log_expires, old_log_expiry = sliding_log.pack(front)
  return value, expires > log_expires and expires or log_expires,
    old_expiry and old_log_expiry and (old_expiry > old_log_expiry and old_expiry or old_log_expiry)
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  most_to_owe = bucket.most_to_owe,
}
