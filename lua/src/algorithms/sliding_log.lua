-- SlidingLog. State: a header, then one entry for each millisecond with a charge, newest first.
-- Header: the newest and the oldest entry's time, the number of entries, and a running total of all
-- charges, both before the oldest entry and now.
-- Entry: its time, in as few bytes as tell the times in one period apart, and the total before it.
-- Totals make the amount in any span a subtraction, so a search replaces every walk.
function define.sl()
  local HEADER, HEADER_SIZE = '<BI6I6I3I5I5', 26
  local TOTALS = MOST + 1
  local chunks = use('chunks')
  local CHUNK = chunks.size

  local layouts = {}

  -- How a plan's log is laid out, `offset` bytes into the state.
  local function layout_of(plan, offset)
    local name = plan.period * 100 + offset
    if not layouts[name] then
      local width = 2
      while 256 ^ width < plan.period do width = width + 1 end
      local entry, start, size = 'I' .. whole(width) .. 'I5', offset + HEADER_SIZE, width + 5
      local function write(slot, ttl)
        local state = states[slot]
        local _, _, _, count = decode(HEADER, state, offset + 1)
        return chunks.write(slot, ttl, start, size, count - (#state - start) / size)
      end
      layouts[name] = {
        offset = offset, start = start, size = size, times = 256 ^ width, write = write,
        entry = '<' .. entry, header_and_entry = HEADER .. entry,
      }
    end
    plan.layout = layouts[name]
    return plan.layout
  end

  -- The header, and how many of the entries are held in the string itself.
  local function read(layout, state, slot)
    local held = state and (#state - layout.start) / layout.size
    if not held or held < 0 or held % 1 ~= 0 then return end
    local format, last, oldest, count, base, total = decode(HEADER, state, layout.offset + 1)
    if format == FORMAT and last < FUTURE and oldest <= last
      and (count == held or count > held and count - held <= chunks.capacity(slot)) then
      return last, oldest, count, base, total, held
    end
  end

  -- A function from an entry's index to its time and the total before it.
  local function entries(layout, state, slot, last, held)
    return function(index)
      local bytes, at = state, layout.start + (index - 1) * layout.size
      if index > held then
        local older = index - held - 1
        bytes, at = chunks.read(slot, floor(older / CHUNK) + 1, layout.size), older % CHUNK * layout.size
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

  -- Hybrid passes its bucket's size, time and new state, which goes in front of the log.
  local function charge(plan, state, slot, offset, time, front)
    local layout = plan.layout or layout_of(plan, offset or 0)
    local period, cost = plan.period, plan.cost
    local last, oldest, count, base, total, held = read(layout, state, slot)
    local expired = last and expiry(last, period)
    time = time or now
    if last and last > time then time = last end

    local horizon, entry = time - period, nil
    if not last or last <= horizon or count == 0 then
      oldest, count, base, total, held = time, 0, 0, 0, 0
    elseif oldest <= horizon then
      entry = entries(layout, state, slot, last, held)
      count = math.max(newest_that(function(index) return entry(index) > horizon end, count - 1), 1)
      oldest, base = entry(count)
    end

    local spent = (total - base) % TOTALS
    local room = plan.calls - spent
    if cost > room and not plan.forced then
      entry = entry or entries(layout, state, slot, last, held)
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
    if count >= CHUNK or count > held then writers[slot] = layout.write end
    if count > 0 then
      local start = layout.start
      state = (front or '') .. head .. sub(state, start + 1, start + (count < held and count or held) * layout.size)
    else
      state = front and front .. head or head
    end
    return 0, room, time + period, time, 0, state, expiry(time, period), expired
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

  local function refund(plan, state, slot, offset)
    local layout = plan.layout or layout_of(plan, offset or 0)
    local last, oldest, count, base, total, held = read(layout, state, slot)
    local stamp, size = plan.stamp, layout.size
    if not last or count == 0 or stamp < oldest or stamp + plan.period <= now then return end

    local entry = entries(layout, state, slot, last, held)
    local function is_newer(index) return entry(index) > stamp end
    local newer = newest_that(is_newer, held > 0 and not is_newer(held) and held - 1 or count - 1)
    local time, before = entry(newer + 1)
    if time ~= stamp then return end
    local after = newer == 0 and total or select(2, entry(newer))
    local charged = (after - before) % TOTALS
    local amount = math.min(plan.refund, charged)

    -- An emptied entry goes, so that refunded requests cannot grow the log.
    local emptied, stored = amount == charged, count
    if emptied then
      count = count - 1
      if newer == 0 and count > 0 then last = entry(2) end
      if newer == count and count > 0 then oldest = entry(count) end
    end

    local body = sub(state, layout.start + 1)
    if newer >= held then body = body .. chunks.take(slot, floor((newer - held) / CHUNK) + 1, size) end
    if stored > held then writers[slot] = layout.write end
    return sub(state, 1, layout.offset)
      .. encode(HEADER, FORMAT, last, oldest, count, base, (total - amount) % TOTALS)
      .. lowered(layout, body, newer, amount)
      .. sub(body, (emptied and newer + 1 or newer) * size + 1, stored * size), expiry(last, plan.period)
  end

  return { charge = charge, refund = refund }
end
