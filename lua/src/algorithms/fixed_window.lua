-- FixedWindow. State: the time of the window's first charge, the window's end, the count.
function define.fw()
  local STATE, SIZE = '<BI6I6I5', 18

  -- Months are counted from March of year 0, which puts each leap day at the end of its year.
  local DAYS_TO_1970 = 719468
  local function month_start(index)
    local year, month = floor(index / 12), index % 12
    local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    return (year * 365 + leap_days + floor((153 * month + 2) / 5) - DAYS_TO_1970) * DAY
  end

  -- A period of 0 stands for the calendar month.
  local function window_end(period)
    if period > 0 then return now - now % period + period end
    local index = floor((now / DAY + DAYS_TO_1970) / (365.2425 / 12)) - 1
    while month_start(index) <= now do index = index + 1 end
    return month_start(index)
  end

  -- The key outlives its window a little, so a clock that steps back finds it still full.
  local function expiry(period, closes)
    return closes + (period > 0 and period < 60000 and period or 60000)
  end

  local function read(state)
    if not state or #state ~= SIZE then return end
    local format, since, closes, count = decode(STATE, state)
    if format == FORMAT and now < closes and closes < FUTURE then return since, closes, count end
  end

  local function charge(plan, state)
    local since, closes, count = read(state)
    local is_open = since ~= nil
    if not is_open then since, closes, count = now, window_end(plan.period), 0 end

    local cost, room = plan.cost, plan.calls - count
    if cost > room and not plan.forced then return closes, room, closes, 0, 0 end
    if cost == 0 then return 0, room, closes, 0, 0 end

    count = count + cost
    local expires = expiry(plan.period, closes)
    return 0, room, closes, since, 0,
      encode(STATE, FORMAT, since, closes, count < MOST and count or MOST), expires, is_open and expires
  end

  local function refund(plan, state)
    local since, closes, count = read(state)
    if since ~= plan.stamp then return end
    local expires = expiry(plan.period, closes)
    return encode(STATE, FORMAT, since, closes, math.max(count - plan.refund, 0)), expires, expires
  end

  return { charge = charge, refund = refund }
end
