-- FixedWindow. State: the time of the window's first charge, the window's end, the count.
-- A period of 0 stands for the calendar month.
local STATE = '<BI6I6I5'

local function window_end(plan, time)
  local period, anchor = plan.period, plan.anchor or time
  if period == 0 then return use('calendar').cycle_end(time, anchor, plan.zone) end
  return time - (time - anchor) % period + period
end

-- The window that is open now, its expiry, and whether it is stored. The key outlives its window a
-- little, so a clock that steps back finds it still full.
local function read(state, plan)
  local period = plan.period
  local linger = period > 0 and period < 60000 and period or 60000
  if state and #state == 18 then
    local format, since, closes, count = decode(STATE, state)
    if format == FORMAT and now < closes and closes < FUTURE then return since, closes, count, closes + linger, true end
  end
  local closes = window_end(plan, now)
  return now, closes, 0, closes + linger, false
end

local function charge(plan, state)
  local since, closes, count, expires, is_stored = read(state, plan)
  local cost, room = plan.cost, plan.calls - count
  if cost > room and not plan.forced then return EXCEEDED, room, closes, 0 end
  if cost == 0 then return 0, room, closes, 0 end

  count = count + cost
  return since, room, closes, 0,
    encode(STATE, FORMAT, since, closes, count < MOST and count or MOST), expires, is_stored and expires
end

local function refund(plan, state)
  local since, closes, count, expires, is_stored = read(state, plan)
  if not is_stored or since ~= plan.stamp then return end
  return encode(STATE, FORMAT, since, closes, math.max(count - plan.refund, 0)), expires, expires
end

local function has_passed(plan, state, time)
  local since, _, _, _, is_stored = read(state, plan)
  return not (is_stored and time >= since) and window_end(plan, time) <= now
end

return { has_passed = has_passed, charge = charge, refund = refund }
