-- SlidingLog. State: a header, then one entry for each millisecond with a charge, newest first.
-- Header: the newest and the oldest entry's time, the number of entries, and a running total of all
-- charges, both before the oldest entry and now.
-- Entry: its time, in as few bytes as tell the times in one period apart, and the total before it.
-- Totals make the amount in any span a subtraction, so a search replaces every walk.
function define.sl()
  local HEADER, HEADER_SIZE = '<BI6I6I3I5I5', 26
  local TOTALS = MOST + 1
  find_lists()

  local layouts = {}

  local function layout_of(period)
    if not layouts[period] then
      local width = period <= 2 ^ 16 and 2 or period <= 2 ^ 24 and 3 or period <= 2 ^ 32 and 4 or 5
      local entry = select(width - 1, '<I2I5', '<I3I5', '<I4I5', '<I5I5')
      layouts[period] = { entry = entry, size = width + 5, times = 256 ^ width, header_and_entry = HEADER .. entry }
    end
    return layouts[period]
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

  -- On a grid of periods, so that most writes leave the key's expiry as it is.
  local function expiry(last, period)
    return last - last % period + 2 * period
  end

  -- Hybrid passes its bucket's time and new state, which goes in front of the log.
  local function charge(plan, state, slot, time, front)
    local period, cost = plan.period, plan.cost
    local layout = layouts[period] or layout_of(period)
    local last, oldest, count, base, total, held, start = read(layout.size, state, slot)
    local expired = last and expiry(last, period)
    time = time or now
    if last and last > time then time = last end

    local horizon, entry = time - period, nil
    if not last or last <= horizon or count == 0 then
      oldest, count, base, total, held = time, 0, 0, 0, 0
    elseif oldest <= horizon then
      local entries = use('log_entries')
      entry = entries.reader(layout, state, slot, last, held, start)
      count, oldest, base = entries.after(entry, count, horizon)
    end

    local spent = (total - base) % TOTALS
    local room = plan.calls - spent
    if cost > room and not plan.forced then
      local entries = use('log_entries')
      entry = entry or entries.reader(layout, state, slot, last, held, start)
      return entries.in_the_way(entry, count, total, plan.calls - cost) + period, room, last + period, 0, 0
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
    if count >= CHUNK or lists[slot] then write_in_chunks(slot, layout.size) end
    if front then head = front .. head end
    if count > 0 then head = head .. sub(state, start + 1, start + (count < held and count or held) * layout.size) end
    return 0, room, time + period, time, 0, head, expiry(time, period), expired
  end

  local function refund(plan, state, slot)
    return use('log_entries').refund(plan, state, slot)
  end

  return {
    charge = charge, refund = refund, header = HEADER, header_size = HEADER_SIZE,
    layout = layout_of, read = read, expiry = expiry, write_in_chunks = write_in_chunks,
  }
end
