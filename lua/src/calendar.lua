-- Calendar months. They are numbered from March of year 0, which puts each leap day at the end of
-- its year.
local DAYS_TO_1970 = 719468
local MEAN_MONTH = 365.2425 / 12

local function start_of(month)
  local year, in_year = floor(month / 12), month % 12
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return (year * 365 + leap_days + floor((153 * in_year + 2) / 5) - DAYS_TO_1970) * DAY
end

local function month_of(time)
  local month = floor((time / DAY + DAYS_TO_1970) / MEAN_MONTH) - 1
  while start_of(month + 1) <= time do month = month + 1 end
  return month
end

-- In:  a time; a time at which some monthly cycle starts; and how far that cycle's zone is ahead of UTC.
-- Out: the end of the cycle that holds the first. A month that lacks the anchor's day uses its last.
local function cycle_end(time, anchor, zone)
  local into_month = anchor + zone - start_of(month_of(anchor + zone))
  local function renewal(month)
    local on_last_day = start_of(month + 1) - DAY + into_month % DAY
    return math.min(start_of(month) + into_month, on_last_day) - zone
  end

  local month = month_of(time + zone)
  local in_this_month = renewal(month)
  return time < in_this_month and in_this_month or renewal(month + 1)
end

return { cycle_end = cycle_end }
