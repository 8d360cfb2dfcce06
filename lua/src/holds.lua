-- A budget's holds, in a key of their own. A hold is units that one server may admit by itself.
--
-- State: until when a request is taken to be waiting; until when an unreported hold could matter; and
-- for each hold:
--   id, units
--   ends        when its server stops using it
--   lapses      when it is charged in full, if it is still not reported
--   window_end  the end of the fixed window that it belongs to, or 0
--   charged_at  when it was charged in full, or 0; and `stamp` and `mark`, the receipt of that
local HEADER, HEADER_SIZE = '<BI6I6', 13
local HOLD, HOLD_SIZE = '<dI5I6I6I6I6I6I6', 49
-- A request that waits asks again well within this time.
local WAIT = 500
-- How long after its charge a lapsed hold is remembered, so that a late report is not charged again.
local MEMORY = 300000

-- By key, the holds last read or written, with the `value` that they stand for.
local known = {}

-- In: a side key. Out: the list of its holds, with the fields `waits_until` and `matters_until`.
local function read(side)
  local value = values[side]
  if known[side] and known[side].value == value then return known[side] end

  local holds = { value = value, waits_until = 0, matters_until = 0 }
  known[side] = holds
  if not value or #value % HOLD_SIZE ~= HEADER_SIZE then return holds end
  local format, waits_until, matters_until = decode(HEADER, value)
  if format ~= FORMAT or waits_until > FUTURE then return holds end

  holds.waits_until, holds.matters_until = waits_until, matters_until
  for at = HEADER_SIZE + 1, #value, HOLD_SIZE do
    local id, units, ends, lapses, window_end, charged_at, stamp, mark = decode(HOLD, value, at)
    if lapses < FUTURE and charged_at < FUTURE and (charged_at == 0 or now < charged_at + MEMORY) then
      holds[#holds + 1] = {
        id = id, units = units, ends = ends, lapses = lapses, window_end = window_end,
        charged_at = charged_at, stamp = stamp, mark = mark,
      }
    end
  end
  return holds
end

-- In: a side key, and what `read` gave for it, changed. The key goes when it has nothing left to say.
local function write(side, holds)
  local pieces, expires = { encode(HEADER, FORMAT, holds.waits_until, holds.matters_until) }, holds.waits_until
  for index, hold in ipairs(holds) do
    pieces[index + 1] =
      encode(HOLD, hold.id, hold.units, hold.ends, hold.lapses, hold.window_end, hold.charged_at, hold.stamp, hold.mark)
    expires = math.max(expires, hold.charged_at > 0 and hold.charged_at + MEMORY or holds.matters_until)
  end
  holds.value = expires > now and table.concat(pieces) or ''
  values[side], expiries[side] = holds.value, expires
end

local function is_in_its_window(hold)
  return hold.window_end == 0 or now < hold.window_end
end

-- Whether a hold's units must be kept free.
local function is_out(hold)
  return hold.charged_at == 0 and is_in_its_window(hold)
end

-- Charges `units` of a hold as of `time`, unless they no longer count.
-- Out: how many were charged, and the receipt.
local function spend(plan, key, hold, units, time)
  local algorithm = plan.algorithm or use(plan.shortcut)
  plan.algorithm = algorithm
  if algorithm.window_end then
    if not is_in_its_window(hold) then units = 0 end
    time = now
  elseif algorithm.has_passed then
    algorithm.open(plan, values[key], time, key)
    if algorithm.has_passed(time) then units = 0 end
  end
  return units, use('late_use').spend_at(plan, key, units, time)
end

-- Charges in full each hold that has lapsed, since its server may have used it. This comes before any
-- other use of the budget. Out: the units that are still held.
local function held(plan, key, side)
  local holds, units, has_changed = read(side), 0, false
  for _, hold in ipairs(holds) do
    if hold.charged_at == 0 and now >= hold.lapses then
      hold.units, hold.stamp, hold.mark = spend(plan, key, hold, hold.units, math.min(hold.ends, now))
      hold.charged_at, has_changed = now, true
    elseif is_out(hold) then
      units = units + hold.units
    end
  end
  if has_changed then write(side, holds) end
  return units
end

-- Notes that a request waits, which stops new holds. Out: when the last hold is out of its way.
local function wait(plan, side)
  local holds, last = read(side), now
  for _, hold in ipairs(holds) do
    if is_out(hold) then
      last = math.max(last, hold.window_end > 0 and math.min(hold.lapses, hold.window_end) or hold.lapses)
    end
  end
  if not (plan.is_dry or plan.is_shadow) and holds.waits_until < now + WAIT then
    holds.waits_until = now + WAIT
    write(side, holds)
  end
  return last
end

-- Keeps the key for as long as a hold that is charged by `time` could count.
local function keep_for(plan, holds, time)
  holds.matters_until = math.max(holds.matters_until, time + 2 * use('span')(plan))
end

-- In: when an overdrawn budget is whole again. A bucket would owe an unreported hold on top of that.
local function outlast(plan, side, whole_at)
  local holds = read(side)
  keep_for(plan, holds, whole_at)
  write(side, holds)
end

return {
  read = read, write = write, spend = spend, keep_for = keep_for, is_in_its_window = is_in_its_window,
  held = held, wait = wait, outlast = outlast,
}
