-- SlidingLog. State: a header, then one entry for each millisecond with a charge, newest first.
-- Header: the newest and the oldest entry's time, the number of entries, and a running total of all
-- charges, both before the oldest entry and now.
-- Entry: its time, in as few bytes as tell the times in one period apart, and the total before it.
-- Totals make the amount in any span a subtraction, so a search replaces every walk. Most checks need
-- only the header; the files in log/ do the rest.
local HEADER, HEADER_SIZE = '<BI6I6I3I5I5', 26
-- A log that could have more entries than this keeps coarser time.
local LONGEST = 1000000
local TOTALS = 2 ^ 40

-- The open log. The files in log/ work on it too.
local log = {
  period = 0, calls = 0, key = 0, time = 0,
  -- The stored string, how many bytes come before its entries, their size, and how many it has itself.
  value = false, start = 0, size = 0, in_value = 0,
  -- The header, without the entries that have expired.
  last = 0, oldest = 0, count = 0, base = 0, total = 0,
  -- What those entries add up to, and what `spend` has added since.
  spent = 0, added = 0,
  -- The newest time when it was read, or false if there was no log.
  stored_last = false,
}

-- Drops the entries up to `horizon`. Steady traffic has only a few, and those need no search.
local function expire(horizon)
  local size, last, oldest, count = log.size, log.last, log.oldest, log.count
  local fewest = count > log.in_value and count or count > 4 and count - 4 or 1
  local format = size == 7 and '<I2I5' or size == 8 and '<I3I5' or size == 9 and '<I4I5' or '<I5I5'
  while oldest <= horizon and count > fewest do
    count = count - 1
    oldest, log.base = decode(format, log.value, log.start + (count - 1) * size + 1)
    oldest = last - (last - oldest) % 256 ^ (size - 5)
  end
  log.oldest, log.count = oldest, count
  if oldest <= horizon then use('log_entries').expire(horizon) end
end

local function open(plan, value, time, key)
  local period, length = plan.period, value and #value or 0
  log.period, log.calls = period, plan.calls
  log.key, log.value = key, value
  log.start, log.added = HEADER_SIZE, 0
  log.size = period <= 2 ^ 16 and 7 or period <= 2 ^ 24 and 8 or period <= 2 ^ 32 and 9 or 10

  local format
  if length >= HEADER_SIZE then
    format, log.last, log.oldest, log.count, log.base, log.total = decode(HEADER, value)
  end
  if format == BUCKET_FORMAT and length >= BUCKET_SIZE + HEADER_SIZE then
    log.start = BUCKET_SIZE + HEADER_SIZE
    format, log.last, log.oldest, log.count, log.base, log.total = decode(HEADER, value, BUCKET_SIZE + 1)
  end
  log.in_value = (length - log.start) / log.size

  local list = lists and lists[key]
  if list and format == FORMAT then format = use('chunks').holds(list, log.count, log.in_value) and FORMAT end
  if format == FORMAT and (list or log.count == log.in_value) and log.last < FUTURE and log.oldest <= log.last then
    log.stored_last = log.last
    if log.last > time then time = log.last end
  else
    log.stored_last, log.count = false, 0
  end
  log.time = time

  local horizon = time - period
  if log.count == 0 or log.last <= horizon then
    log.last, log.oldest, log.count, log.base, log.total, log.in_value = time, time, 0, 0, 0, 0
  elseif log.oldest <= horizon then
    expire(horizon)
  end
  log.spent = (log.total - log.base) % TOTALS
  if list and list.late then log.spent = math.max(log.spent - use('late_refunds').since(list, log.oldest), 0) end
  return log.calls - log.spent
end

-- A lack of one unit ends with the oldest entry, unless a late refund may have emptied that.
local function ready_at(cost)
  local last_to_go, allowed = log.oldest, log.calls - cost
  local needs_search = log.spent > allowed + 1 or lists and lists[log.key]
  if needs_search then last_to_go = use('log_entries').last_in_the_way(allowed) end
  return last_to_go + log.period
end

-- Out: the milliseconds for which one entry stands.
local function grain()
  local is_coarse = log.period > LONGEST and (log.calls > LONGEST or log.count >= LONGEST)
  return is_coarse and (log.period + -log.period % LONGEST) / LONGEST or 1
end

local function spend(cost)
  if log.period > LONGEST then
    local length = grain()
    local shares_an_entry = log.count > 0 and log.last < log.time and log.last >= log.time - log.time % length
    if shares_an_entry then use('log_entries').move_newest_up() end
  end
  local most = MOST - (log.total - log.base) % TOTALS
  log.added = cost < most and cost or most
  return log.time, 0
end

local function outlook()
  local whole_at = log.added > 0 and log.time + log.period or log.spent > 0 and log.last + log.period or log.time
  -- A late refund can leave an entry with nothing in it.
  local first, list = log.oldest, lists and lists[log.key]
  if list and list.late and log.spent > 0 then first = use('log_entries').last_in_the_way(log.spent - 1) end
  return whole_at, log.spent > 0 and first + log.period or whole_at
end

local function refund(amount, stamp)
  return use('log_refunds')(amount, stamp, grain())
end

-- In: Hybrid's bucket, which goes in front. The expiry is on a grid of periods, so that most writes
-- leave it as it is.
local function pack(front)
  local period, size, last, count, total = log.period, log.size, log.last, log.count, log.total
  local length = (count < log.in_value and count or log.in_value) * size
  local entries = length > 0 and sub(log.value, log.start + 1, log.start + length) or ''

  -- Packing keeps the low bytes, which is the modulo that times and totals are stored in.
  local head
  if log.added > 0 and (count == 0 or last < log.time) then
    local header_and_entry = size == 7 and '<BI6I6I3I5I5I2I5' or size == 8 and '<BI6I6I3I5I5I3I5'
      or size == 9 and '<BI6I6I3I5I5I4I5' or '<BI6I6I3I5I5I5I5'
    last, count = log.time, count + 1
    head = encode(header_and_entry, FORMAT, last, log.oldest, count, log.base, total + log.added, last, total)
  else
    head = encode(HEADER, FORMAT, last, log.oldest, count, log.base, total + log.added)
  end

  local old_expiry = log.stored_last and log.stored_last - log.stored_last % period + 2 * period
  if count > CHUNK or lists and lists[log.key] then old_expiry = use('chunks').prepare(log.key, size) and old_expiry end
  return front and front .. head .. entries or head .. entries, last - last % period + 2 * period, old_expiry
end

local function has_passed(time)
  return now >= time + log.period
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  has_passed = has_passed, log = log,
}
