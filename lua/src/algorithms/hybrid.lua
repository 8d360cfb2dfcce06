-- Hybrid: a bucket and a log that must both admit. State: the bucket's, then the log's.
-- A bucket as large as `calls` never binds, so such a rule is sent as a plain log.
local bucket = use('tb')
local sliding_log = use('sl')
local log = use('sl').log

-- `has_bucket` is false while the bucket is only worked out from the log.
local room_in_bucket, room_in_log, has_bucket

local function open(plan, value, at, key)
  room_in_log = sliding_log.open(plan, value, at, key)
  has_bucket = value and byte(value) == BUCKET_FORMAT
  -- A log that has had no bucket gets one as if all its charges were made with the last of them.
  if not has_bucket and log.spent > 0 then
    value = bucket.after(log.last, log.spent)
  end
  room_in_bucket = bucket.open(plan, value, log.time)
  return room_in_bucket < room_in_log and room_in_bucket or room_in_log
end

local function ready_at(cost)
  local for_bucket, for_log = 0, 0
  if cost > room_in_bucket then
    for_bucket = bucket.ready_at(cost)
  end
  if cost > room_in_log then
    for_log = sliding_log.ready_at(cost)
  end
  return for_bucket > for_log and for_bucket or for_log
end

local function spend(cost)
  has_bucket = true
  local _, total = bucket.spend(cost)
  local time = sliding_log.spend(cost)
  return time, total
end

-- The room grows when that of the tighter part does.
local function outlook()
  local whole_at, more_at = bucket.outlook()
  local its_whole_at, its_more_at = sliding_log.outlook()
  local is_log_tighter = room_in_log < room_in_bucket or room_in_log == room_in_bucket and its_more_at > more_at
  if is_log_tighter then more_at = its_more_at end
  return whole_at > its_whole_at and whole_at or its_whole_at, more_at
end

local function refund(amount, stamp, mark, is_all)
  local room = sliding_log.refund(amount, stamp)
  if not room then return false end
  room_in_log, room_in_bucket = room, has_bucket and bucket.refund(amount, stamp, mark, is_all) or room_in_bucket
  return math.min(room_in_log, room_in_bucket)
end

local function pack()
  local front, bucket_expires, old_bucket_expiry = nil, 0, 0
  if has_bucket then
    front, bucket_expires, old_bucket_expiry = bucket.pack()
  end
  local value, expires, old_expiry = sliding_log.pack(front)
  if bucket_expires > expires then expires = bucket_expires end
  if not old_bucket_expiry or old_expiry and old_bucket_expiry > old_expiry then old_expiry = old_bucket_expiry end
  return value, expires, old_expiry
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  most_to_owe = bucket.most_to_owe,
}
