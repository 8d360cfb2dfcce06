-- SlidingLog. State: a header, then one entry for each millisecond with a charge, newest first.
-- Header: the newest and the oldest entry's time, the number of entries, and a running total of all
-- charges, both before the oldest entry and now.
-- Entry: its time, in as few bytes as tell the times in one period apart, and the total before it.
-- Totals make the amount in any span a subtraction, so a search replaces every walk.

-- MGET answers the same for a list as for no key. One EXISTS usually rules lists out.
local absent, lists
for slot = 1, #stored do
  if not stored[slot] then
    absent = absent or {}
    absent[#absent + 1] = KEYS[slot]
  end
end
if absent and call('EXISTS', unpack(absent)) > 0 then lists = use('chunks').find() end

-- The header; how many entries the string itself holds; how many bytes come before them, which
-- include Hybrid's bucket; the size of one; and the format of a header with an entry.
local function read(state, slot, period)
  local size, format = 7, '<BI6I6I3I5I5I2I5'
  if period > 2 ^ 16 then
    size = period <= 2 ^ 24 and 8 or period <= 2 ^ 32 and 9 or 10
    format = size == 8 and '<BI6I6I3I5I5I3I5' or size == 9 and '<BI6I6I3I5I5I4I5' or '<BI6I6I3I5I5I5I5'
  end
  local start, length = LOG_HEADER_SIZE, state and #state or 0
  if length >= start then
    local first, last, oldest, count, base, total = decode(LOG_HEADER, state)
    if first == BUCKET_FORMAT and length >= BUCKET_SIZE + start then
      start = BUCKET_SIZE + start
      first, last, oldest, count, base, total = decode(LOG_HEADER, state, BUCKET_SIZE + 1)
    end
    local held = (length - start) / size
    if first == FORMAT and last < FUTURE and oldest <= last and (count == held or count > held and held % 1 == 0
      and lists and lists[slot] and count - held <= lists[slot].length * CHUNK) then
      return last, oldest, count, base, total, held, start, size, format
    end
  end
  return nil, 0, 0, 0, 0, 0, start, size, format
end

-- On a grid of periods, so that most writes leave the key's expiry as it is.
local function expiry(last, period)
  return last - last % period + 2 * period
end

-- Hybrid passes its bucket's time and new state, which goes in front of the log.
local function charge(plan, state, slot, _, time, front)
  local period, cost = plan.period, plan.cost
  local last, oldest, count, base, total, held, start, size, format = read(state, slot, period)
  if not time or time < now then time = now end
  if last and last > time then time = last end

  local horizon, entry = time - period, nil
  if count == 0 or last <= horizon then
    oldest, count, base, total, held = time, 0, 0, 0, 0
  elseif oldest <= horizon then
    local entries = use('log_entries')
    entry = entries.reader(state, slot, last, held, start, size)
    count, oldest, base = entries.after(entry, count, horizon)
  end

  local spent = (total - base) % (MOST + 1)
  local room = plan.calls - spent
  if cost > room and not plan.forced then
    local entries = use('log_entries')
    entry = entry or entries.reader(state, slot, last, held, start, size)
    return EXCEEDED, room, entries.in_the_way(entry, count, total, plan.calls - cost) + period, 0
  end
  if cost == 0 then return 0, room, count > 0 and last + period or time, 0 end

  -- Packing keeps the low bytes, which is the modulo that times and totals are stored in.
  local new_total = total + (spent + cost < MOST and cost or MOST - spent)
  local head
  if count > 0 and last == time then
    head = encode(LOG_HEADER, FORMAT, time, oldest, count, base, new_total)
  else
    head = encode(format, FORMAT, time, oldest, count + 1, base, new_total, time, total)
  end
  local older = count > 0 and sub(state, start + 1, start + (count < held and count or held) * size) or ''

  local expires, expired = expiry(time, period), last and expiry(last, period)
  if count >= CHUNK or lists and lists[slot] then
    use('chunks').write_later(slot, period)
    expired = nil
  end
  return time, room, time + period, 0, front and front .. head .. older or head .. older, expires, expired
end

local function refund(plan, state, slot)
  return use('log_entries').refund(plan, state, slot)
end

return { charge = charge, refund = refund, read = read, expiry = expiry, lists = lists }
