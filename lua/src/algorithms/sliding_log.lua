-- SlidingLog. State: a header, then one entry for each millisecond with a charge, newest first.
-- Header: the newest and the oldest entry's time, the number of entries, and a running total of all
-- charges, both before the oldest entry and now.
-- Entry: its time, in as few bytes as tell the times in one period apart, and the total before it.
-- Totals make the amount in any span a subtraction, so a search replaces every walk. Most checks need
-- only the header; the files in log/ do the rest.
local HEADER, HEADER_SIZE = '<BI6I6I3I5I5', 26
-- A log that could have more entries than this keeps coarser time.
local LONGEST = 1000000

-- MGET answers the same for a list as for no key. One EXISTS usually rules lists out.
local absent
for _, key in ipairs({ string.byte(log_keys, 1, -1) }) do
  if not stored[key] then
    absent = absent or {}
    absent[#absent + 1] = KEYS[key]
  end
end
if absent and call('EXISTS', unpack(absent)) > 0 then use('chunks').find() end

-- The open log. The files in log/ work on it too.
local log = {
  plan = false, key = 0, time = 0,
  -- The size of an entry, and the format of a header with one.
  size = 0, format = '',
  -- The stored string, how many bytes come before its entries, and how many of those it has itself.
  value = false, start = 0, in_value = 0,
  -- The header, without the entries that have expired.
  last = 0, oldest = 0, count = 0, base = 0, total = 0,
  -- What those entries add up to, and what `spend` has added since.
  spent = 0, added = 0,
  -- The newest time when it was read, or false if there was no log.
  stored_last = false,
}

local function open(plan, value, time, key)
  local period = plan.period
  if plan ~= log.plan then
    local time_size = period <= 2 ^ 16 and 2 or period <= 2 ^ 24 and 3 or period <= 2 ^ 32 and 4 or 5
    log.plan, log.size = plan, time_size + 5
    log.format = time_size == 2 and '<BI6I6I3I5I5I2I5' or HEADER .. 'I' .. sub('12345', time_size, time_size) .. 'I5'
  end

  local start, length, list = HEADER_SIZE, value and #value or 0, lists and lists[key]
  local format, last, oldest, count, base, total
  if length >= start then format, last, oldest, count, base, total = decode(HEADER, value) end
  if format == BUCKET_FORMAT and length >= BUCKET_SIZE + start then
    start = BUCKET_SIZE + start
    format, last, oldest, count, base, total = decode(HEADER, value, BUCKET_SIZE + 1)
  end
  local in_value = (length - start) / log.size
  local is_sound = format == FORMAT and last < FUTURE and oldest <= last
    and (count == in_value or list and list.exists and count > in_value and in_value % 1 == 0)
  if list and is_sound and not list.chunks then is_sound = use('chunks').measure(list, count - in_value) end

  if is_sound and last > time then time = last end
  log.key, log.time, log.value, log.start, log.added, log.stored_last = key, time, value, start, 0, is_sound and last
  if not is_sound or count == 0 or last <= time - period then
    log.last, log.oldest, log.count, log.base, log.total, log.in_value, log.spent = time, time, 0, 0, 0, 0, 0
    return plan.calls
  end

  log.last, log.oldest, log.count, log.base, log.total, log.in_value = last, oldest, count, base, total, in_value
  if oldest <= time - period then
    use('log_entries').expire(time - period)
    base = log.base
  end
  local spent = (total - base) % (MOST + 1)
  if list and list.late then spent = math.max(spent - use('late_refunds').since(list, log.oldest), 0) end
  log.spent = spent
  return plan.calls - spent
end

local function ready_at(cost)
  return use('log_entries').last_in_the_way(log.plan.calls - cost) + log.plan.period
end

-- Out: the milliseconds for which one entry stands.
local function grain()
  local plan = log.plan
  return (plan.calls > LONGEST or log.count >= LONGEST) and math.ceil(plan.period / LONGEST) or 1
end

local function spend(cost)
  if log.plan.period > LONGEST and grain() > 1 then use('log_entries').coarsen(grain()) end
  local most = MOST - (log.total - log.base) % (MOST + 1)
  log.added = cost < most and cost or most
  return log.time, 0
end

local function outlook()
  local period = log.plan.period
  if log.spent == 0 then
    local whole_at = log.added > 0 and log.time + period or log.time
    return whole_at, whole_at
  end
  -- A late refund can leave an entry with nothing in it.
  local list = lists and lists[log.key]
  local first = list and list.late and use('log_entries').last_in_the_way(log.spent - 1) or log.oldest
  return (log.added > 0 and log.time or log.last) + period, first + period
end

local function refund(amount, stamp)
  return use('log_refunds').refund(amount, stamp, grain())
end

-- In: Hybrid's bucket, which goes in front. The expiry is on a grid of periods, so that most writes
-- leave it as it is.
local function pack(front)
  local period, last, count, total, added = log.plan.period, log.last, log.count, log.total, log.added
  local in_value, start = log.in_value, log.start
  if count < in_value then in_value = count end
  local entries = in_value > 0 and sub(log.value, start + 1, start + in_value * log.size) or ''

  -- Packing keeps the low bytes, which is the modulo that times and totals are stored in.
  local head
  if added > 0 and (count == 0 or last < log.time) then
    last, count = log.time, count + 1
    head = encode(log.format, FORMAT, last, log.oldest, count, log.base, total + added, last, total)
  else
    head = encode(HEADER, FORMAT, last, log.oldest, count, log.base, total + added)
  end
  local value = front and front .. head .. entries or head .. entries

  local stored_last = log.stored_last
  local old_expiry = stored_last and stored_last - stored_last % period + 2 * period
  if (count > CHUNK or lists and lists[log.key]) and use('chunks').prepare(log.key, log.size) then old_expiry = nil end
  return value, last - last % period + 2 * period, old_expiry
end

local function has_passed(time)
  return now >= time + log.plan.period
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  has_passed = has_passed, log = log,
}
