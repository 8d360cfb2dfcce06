-- SlidingWindow. State: the times of the first and the latest charge, the count in the latest
-- charge's window, and the count in the window before that.
function define.sw()
  local STATE, SIZE = '<BI6I6I5I5', 23

  -- The state as of now, with the start of the current window and the old state's expiry.
  local function read(state, period)
    if state and #state == SIZE then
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
    local refused = cost > room and not plan.forced
    if refused or cost == 0 then
      local reset = current > 0 and expires or previous > 0 and closes or time
      if not refused then return 0, room, reset, 0, 0 end
      -- The count that must fade is the last window's or, once this one closes, this one's.
      if current + cost <= calls then
        return closes - muldiv(period, calls - current - cost, previous), room, reset, 0, 0
      end
      return expires - muldiv(period, calls - cost, current), room, reset, 0, 0
    end

    current = current + cost
    return 0, room, expires, since, 0,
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

  return { charge = charge, refund = refund }
end
