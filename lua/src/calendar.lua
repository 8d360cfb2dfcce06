-- The UTC calendar month. Months are counted from March of year 0, which puts each leap day at the
-- end of its year.
local DAYS_TO_1970 = 719468

local function month_start(index)
  local year, month = floor(index / 12), index % 12
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return (year * 365 + leap_days + floor((153 * month + 2) / 5) - DAYS_TO_1970) * DAY
end

local index_now = floor((now / DAY + DAYS_TO_1970) / (365.2425 / 12)) - 1
while month_start(index_now + 1) <= now do index_now = index_now + 1 end

return { month_end = month_start(index_now + 1) }
