-- Finds and takes back a log's entries. Most checks need only the header, and never build this.
local log = use('sl')
local TOTALS = MOST + 1
-- By size.
local ENTRY = { [7] = '<I2I5', [8] = '<I3I5', [9] = '<I4I5', [10] = '<I5I5' }

-- A function from an entry's index to its time and the total before it.
local function reader(state, slot, last, held, start, size)
  local format, times = ENTRY[size], 256 ^ (size - 5)
  return function(index)
    local bytes, at = state, start + (index - 1) * size
    if index > held then
      local older = index - held - 1
      bytes, at = use('chunks').read(slot, floor(older / CHUNK) + 1, size), older % CHUNK * size
    end
    local time, before = decode(format, bytes, at + 1)
    return last - (last - time) % times, before
  end
end

-- How many of the newest `count` entries pass. The answer is usually near the oldest one,
-- so the search starts there and widens.
local function newest_that(passes, count)
  local low, high, step = count, count + 1, 1
  while low > 0 and not passes(low) do low, high, step = low > step and low - step or 0, low, step * 2 end
  while high - low > 1 do
    local middle = floor((low + high) / 2)
    if passes(middle) then low = middle else high = middle end
  end
  return low
end

-- Without the entries up to `horizon`: the count, the oldest entry's time, and the total before it.
local function after(entry, count, horizon)
  count = math.max(newest_that(function(index) return entry(index) > horizon end, count - 1), 1)
  return count, entry(count)
end

-- The time of the entry that must expire for at most `allowed` to remain.
local function in_the_way(entry, count, total, allowed)
  local function may_stay(index)
    local _, before = entry(index)
    return (total - before) % TOTALS <= allowed
  end
  return (entry(newest_that(may_stay, count - 1) + 1))
end

-- The first `count` entries of `body`, with `amount` taken from each total.
local function lowered(size, body, count, amount)
  if count == 0 then return '' end
  local pieces = {}
  for first = 0, count - 1, CHUNK do
    local length = math.min(CHUNK, count - first)
    local format = string.rep(ENTRY[size], length)
    local values = { decode(format, body, first * size + 1) }
    for index = 2, 2 * length, 2 do values[index] = (values[index] - amount) % TOTALS end
    pieces[#pieces + 1] = encode(format, unpack(values, 1, 2 * length))
  end
  return table.concat(pieces)
end

local function refund(plan, state, slot)
  local stamp, period = plan.stamp, plan.period
  local last, oldest, count, base, total, held, start, size = log.read(state, slot, period)
  if count == 0 or stamp < oldest or stamp + period <= now then return end

  local entry, newer = reader(state, slot, last, held, start, size), 0
  if stamp < last then
    local function is_newer(index) return entry(index) > stamp end
    newer = newest_that(is_newer, held > 0 and not is_newer(held) and held - 1 or count - 1)
  end
  local time, before = entry(newer + 1)
  if time ~= stamp then return end
  local charged = ((newer == 0 and total or select(2, entry(newer))) - before) % TOTALS
  local amount = plan.refund < charged and plan.refund or charged

  -- An emptied entry goes, so that refunded requests cannot grow the log.
  local emptied, old_count, expires = amount == charged, count, log.expiry(last, period)
  if emptied then
    count = count - 1
    if newer == 0 and count > 0 then last = entry(2) end
    if newer == count and count > 0 then oldest = entry(count) end
  end

  local body = sub(state, start + 1)
  if newer >= held then body = body .. use('chunks').take(slot, floor((newer - held) / CHUNK) + 1, size) end
  local is_list = log.lists and log.lists[slot]
  if is_list then use('chunks').write_later(slot, period) end
  return sub(state, 1, start - LOG_HEADER_SIZE)
    .. encode(LOG_HEADER, FORMAT, last, oldest, count, base, (total - amount) % TOTALS)
    .. lowered(size, body, newer, amount)
    .. sub(body, (emptied and newer + 1 or newer) * size + 1, old_count * size), expires, not is_list and expires
end

return { reader = reader, after = after, in_the_way = in_the_way, refund = refund }
