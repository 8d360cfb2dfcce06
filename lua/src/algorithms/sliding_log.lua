-- SlidingLog. State: a header, then one entry for each millisecond with a charge, newest first.
-- Header: the newest and the oldest entry's time, the number of entries, and a running total of all
-- charges, both before the oldest entry and now.
-- Entry: its time, in as few bytes as tell the times in one period apart, and the total before it.
-- Totals make the amount in any span a subtraction, so a search replaces every walk.
function define.sl()
  local HEADER, HEADER_SIZE = '<BI6I6I3I5I5', 26
  local TOTALS = MOST + 1
  find_lists()

  -- By the width of an entry's time, less one.
  local LAYOUTS = { '<I2I5', '<I3I5', '<I4I5', '<I5I5' }

  local function lay_out(plan)
    local period = plan.period
    local width = period <= 2 ^ 16 and 2 or period <= 2 ^ 24 and 3 or period <= 2 ^ 32 and 4 or 5
    local entry = LAYOUTS[width - 1]
    plan.layout = { entry = entry, size = width + 5, times = 256 ^ width, header_and_entry = HEADER .. entry }
    return plan.layout
  end

  -- The header, how many entries the string itself holds, and how many bytes come before them.
  -- Those include Hybrid's bucket, if there is one.
  local function read(size, state, slot)
    if not state or #state < HEADER_SIZE then return end
    local start = HEADER_SIZE
    local format, last, oldest, count, base, total = decode(HEADER, state)
    if format == BUCKET_FORMAT and #state >= BUCKET_SIZE + HEADER_SIZE then
      start = BUCKET_SIZE + HEADER_SIZE
      format, last, oldest, count, base, total = decode(HEADER, state, BUCKET_SIZE + 1)
    end
    local held = (#state - start) / size
    if format == FORMAT and last < FUTURE and oldest <= last and (count == held or count > held and held % 1 == 0
      and lists[slot] and count - held <= lists[slot].length * CHUNK) then
      return last, oldest, count, base, total, held, start
    end
  end

  local function write_in_chunks(slot, size)
    writers[slot] = function(ttl)
      local _, _, count, _, _, held, start = read(size, states[slot], slot)
      return count and use('chunks').write(slot, ttl, start, size, count - held)
    end
  end

  -- A function from an entry's index to its time and the total before it.
  local function entries(layout, state, slot, last, held, start)
    return function(index)
      local bytes, at = state, start + (index - 1) * layout.size
      if index > held then
        local older = index - held - 1
        bytes, at = use('chunks').read(slot, floor(older / CHUNK) + 1, layout.size), older % CHUNK * layout.size
      end
      local time, before = decode(layout.entry, bytes, at + 1)
      return last - (last - time) % layout.times, before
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

  -- On a grid of periods, so that most writes leave the key's expiry as it is.
  local function expiry(last, period)
    return last - last % period + 2 * period
  end

  -- Hybrid passes its bucket's time and new state, which goes in front of the log.
  local function charge(plan, state, slot, time, front)
    local layout, period, cost = plan.layout or lay_out(plan), plan.period, plan.cost
    local last, oldest, count, base, total, held, start = read(layout.size, state, slot)
    local expired = last and expiry(last, period)
    time = time or now
    if last and last > time then time = last end

    local horizon, entry = time - period, nil
    if not last or last <= horizon or count == 0 then
      oldest, count, base, total, held = time, 0, 0, 0, 0
    elseif oldest <= horizon then
      entry = entries(layout, state, slot, last, held, start)
      count = math.max(newest_that(function(index) return entry(index) > horizon end, count - 1), 1)
      oldest, base = entry(count)
    end

    local spent = (total - base) % TOTALS
    local room = plan.calls - spent
    if cost > room and not plan.forced then
      entry = entry or entries(layout, state, slot, last, held, start)
      local may_stay = newest_that(function(index)
        local _, before = entry(index)
        return (total - before) % TOTALS + cost <= plan.calls
      end, count - 1)
      return entry(may_stay + 1) + period, room, last + period, 0, 0
    end
    if cost == 0 then return 0, room, count > 0 and last + period or time, 0, 0 end

    local new_total = (total + (spent + cost < MOST and cost or MOST - spent)) % TOTALS
    local head
    if count > 0 and last == time then
      head = encode(HEADER, FORMAT, time, oldest, count, base, new_total)
    else
      head = encode(layout.header_and_entry, FORMAT, time, oldest, count + 1, base, new_total,
        time % layout.times, total)
    end
    if count >= CHUNK or lists[slot] then
      expired = nil
      write_in_chunks(slot, layout.size)
    end
    if front then head = front .. head end
    if count > 0 then head = head .. sub(state, start + 1, start + (count < held and count or held) * layout.size) end
    return 0, room, time + period, time, 0, head, expiry(time, period), expired
  end

  -- The first `count` entries of `body`, with `amount` taken from each total.
  local function lowered(layout, body, count, amount)
    local pieces = {}
    for first = 0, count - 1, CHUNK do
      local length = math.min(CHUNK, count - first)
      local format = string.rep(layout.entry, length)
      local values = { decode(format, body, first * layout.size + 1) }
      for index = 2, 2 * length, 2 do values[index] = (values[index] - amount) % TOTALS end
      pieces[#pieces + 1] = encode(format, unpack(values, 1, 2 * length))
    end
    return table.concat(pieces)
  end

  local function refund(plan, state, slot)
    local layout = plan.layout or lay_out(plan)
    local last, oldest, count, base, total, held, start = read(layout.size, state, slot)
    local stamp, size = plan.stamp, layout.size
    if not last or count == 0 or stamp < oldest or stamp + plan.period <= now then return end

    local entry = entries(layout, state, slot, last, held, start)
    local function is_newer(index) return entry(index) > stamp end
    local newer = newest_that(is_newer, held > 0 and not is_newer(held) and held - 1 or count - 1)
    local time, before = entry(newer + 1)
    if time ~= stamp then return end
    local after = newer == 0 and total or select(2, entry(newer))
    local charged = (after - before) % TOTALS
    local amount = math.min(plan.refund, charged)

    -- An emptied entry goes, so that refunded requests cannot grow the log.
    local emptied, old_count = amount == charged, count
    if emptied then
      count = count - 1
      if newer == 0 and count > 0 then last = entry(2) end
      if newer == count and count > 0 then oldest = entry(count) end
    end

    local body = sub(state, start + 1)
    if newer >= held then body = body .. use('chunks').take(slot, floor((newer - held) / CHUNK) + 1, size) end
    if lists[slot] then write_in_chunks(slot, size) end
    return sub(state, 1, start - HEADER_SIZE)
      .. encode(HEADER, FORMAT, last, oldest, count, base, (total - amount) % TOTALS)
      .. lowered(layout, body, newer, amount)
      .. sub(body, (emptied and newer + 1 or newer) * size + 1, old_count * size), expiry(last, plan.period)
  end

  return { charge = charge, refund = refund }
end
