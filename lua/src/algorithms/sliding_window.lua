-- SlidingWindow. State: the times of the first and the latest charge, the count in the latest
-- charge's window, and the count in the window before that.
local STATE, muldiv = '<BI6I6I5I5', use('muldiv')

-- The state as of now, with the start of the current window and the old state's expiry.
local function read(state, period)
  if state and #state == 23 then
    local format, since, last, current, previous = decode(STATE, state)
    if format == FORMAT and last < FUTURE then
      local time, opened = last > now and last or now, last - last % period
      local expired = opened + 2 * period
      if time < opened + period then return since, time, opened, current, previous, expired end
      if time < expired then return since, time, opened + period, 0, current, expired end
    end
  end
  return now, now, now - now % period, 0, 0
end

local function charge(plan, state)
  local period, calls, cost = plan.period, plan.calls, plan.cost
  local since, time, opened, current, previous, expired = read(state, period)
  local closes, room = opened + period, calls - current
  if previous > 0 then
    local weight, remainder = muldiv(closes - time, previous, period)
    room = room - weight - (remainder > 0 and 1 or 0)
  end

  local expires = closes + period
  if cost > room and not plan.forced then
    -- The count that must fade is the last window's or, once this one closes, this one's.
    local ready = current + cost <= calls and closes - muldiv(period, calls - current - cost, previous)
    return EXCEEDED, room, ready or expires - muldiv(period, calls - cost, current), 0
  end
  if cost == 0 then return 0, room, current > 0 and expires or previous > 0 and closes or time, 0 end

  current = current + cost
  return since, room, expires, 0,
    encode(STATE, FORMAT, since, time, current < MOST and current or MOST, previous), expires, expired
end

local function refund(plan, state)
  local period = plan.period
  local since, time, opened, current, previous, expired = read(state, period)
  if not expired or since ~= plan.stamp or plan.time < opened - period then return end
  if plan.time >= opened then
    current = math.max(current - plan.refund, 0)
  else
    previous = math.max(previous - plan.refund, 0)
  end
  return encode(STATE, FORMAT, since, time, current, previous), opened + 2 * period, expired
end

local function overdraft(plan) return plan.calls - plan.burst end

return { overdraft = overdraft, charge = charge, refund = refund }
