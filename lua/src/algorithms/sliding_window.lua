-- SlidingWindow. State: the times of the first charge and the latest change, the count in that change's
-- window, and the count in the window before.
local STATE, SIZE = '<BI6I6I5I5', 23

-- `opened` is the start of the window that holds `time`, and `room` is what is left then.
local period, calls, since, time, opened, current, previous, room, old_expiry

-- Works out `room`. The last window counts by how much of it is still within one period.
local function weigh()
  room = calls - current
  if previous > 0 then
    local weight, remainder = muldiv(opened + period - time, previous, period)
    room = room - weight - (remainder > 0 and 1 or 0)
  end
end

local function open(plan, value, at)
  period, calls, time, old_expiry = plan.period, plan.calls, at, nil
  local format, last
  if value and #value == SIZE then format, since, last, current, previous = decode(STATE, value) end
  if format == FORMAT and last < FUTURE then
    if last > time then time = last end
    old_expiry = last - last % period + 2 * period
  end

  opened = time - time % period
  if not old_expiry or time >= old_expiry then
    since, current, previous, old_expiry = time, 0, 0, nil
  elseif last < opened then
    current, previous = 0, current
  end

  weigh()
  return room
end

-- The count that must fade is the last window's or, once this one closes, this one's.
local function ready_at(cost)
  local fading, may_stay, gone_at = previous, calls - current - cost, opened + period
  if may_stay < 0 then fading, may_stay, gone_at = current, calls - cost, gone_at + period end
  local early_by = muldiv(period, may_stay, fading)
  return gone_at - early_by
end

local function spend(cost)
  current, room = current + cost < MOST and current + cost or MOST, room - cost
  return since, time
end

local function outlook()
  local whole_at, more_at = time, time
  if room < calls then
    whole_at = opened + (current > 0 and 2 or 1) * period
    more_at = ready_at(room >= 0 and room + 1 or 0)
  end
  return whole_at, more_at
end

local function refund(amount, stamp, charged_at)
  if not old_expiry or since ~= stamp or charged_at < opened - period then return false end
  if charged_at >= opened then
    current = math.max(current - amount, 0)
  else
    previous = math.max(previous - amount, 0)
  end
  weigh()
  return room
end

local function pack()
  return encode(STATE, FORMAT, since, time, current, previous), opened + 2 * period, old_expiry
end

local function has_passed(charged_at)
  return now >= charged_at - charged_at % period + 2 * period
end

local function most_to_owe()
  return calls - current
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  has_passed = has_passed, most_to_owe = most_to_owe,
}
