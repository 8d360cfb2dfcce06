-- FixedWindow. State: the time of the window's first charge, the window's end, and the count.
local STATE, SIZE = '<BI6I6I5', 18

local plan, since, closes, count, is_stored

-- Out: the end of the window that a first charge at `time` would open.
local function end_of_window_at(time)
  local period, anchor = plan.period, plan.anchor or 0
  if anchor == 'first' then anchor = time end
  local ends = period > 0 and time - (time - anchor) % period + period
  if not ends then ends = use('calendar').cycle_end(time, anchor, plan.zone or 0) end
  return ends
end

-- A stored window runs to its own end, whatever the anchor has become.
local function open(its_plan, value, time)
  plan = its_plan
  local format
  if value and #value == SIZE then format, since, closes, count = decode(STATE, value) end
  is_stored = format == FORMAT and time < closes and closes < FUTURE
  if not is_stored then
    since, count = time, 0
    closes = end_of_window_at(time)
  end
  return plan.calls - count
end

local function ready_at()
  return closes
end

local function outlook()
  return closes, closes
end

local function spend(cost)
  count = count + cost
  if count > MOST then count = MOST end
  return since, 0
end

local function refund(amount, stamp)
  if not is_stored or since ~= stamp then return false end
  count = count > amount and count - amount or 0
  return plan.calls - count
end

-- The key outlives its window a little, so a clock that steps back finds it still full.
local function pack()
  local period = plan.period
  local expires = closes + (period > 0 and period < 60000 and period or 60000)
  return encode(STATE, FORMAT, since, closes, count), expires, is_stored and expires
end

local function has_passed(time)
  return closes <= now or time < since and end_of_window_at(time) <= now
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  has_passed = has_passed, window_end = ready_at,
}
