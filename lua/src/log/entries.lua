-- Searches the entries of the open log. They are numbered from the newest, which is 1.
local log = use('sl').log
local TOTALS = MOST + 1
-- By an entry's size: its format, and the number that its time is stored modulo.
local FORMATS = { [7] = '<I2I5', [8] = '<I3I5', [9] = '<I4I5', [10] = '<I5I5' }
local TIMES = { [7] = 2 ^ 16, [8] = 2 ^ 24, [9] = 2 ^ 32, [10] = 2 ^ 40 }

-- Out: an entry's time, and the running total before it.
local function entry(index)
  local size, last = log.size, log.last
  local older, bytes, at = index - log.in_value - 1, log.value, log.start + (index - 1) * size
  if older >= 0 then
    local in_chunk = older % CHUNK
    bytes, at = use('chunks').read(log.key, (older - in_chunk) / CHUNK + 1, size), in_chunk * size
  end
  local time, before = decode(FORMATS[size], bytes, at + 1)
  return last - (last - time) % TIMES[size], before
end

-- In:  a test of an entry against `bound`, which the newest pass and the oldest fails; and a guess at
--      the answer, from which the search widens, because each chunk that it reads is a command.
-- Out: how many entries pass.
local function count_passing(passes, bound, guess)
  local low, high, step = 0, log.count, 1
  while guess > low and guess < high do
    if passes(guess, bound) then low, guess = guess, guess + step else high, guess = guess, guess - step end
    step = step * 4
  end
  while high - low > 1 do
    local middle = floor((low + high) / 2)
    if passes(middle, bound) then low = middle else high = middle end
  end
  return low
end

local function is_after(index, time)
  return entry(index) > time
end

-- In: a time from the oldest entry's on. Out: how many entries are later. The guess is for even traffic.
local function count_after(time)
  local count, last = log.count, log.last
  if time >= last then return 0 end
  local guess = (count - 1) * (last - time) / (last - log.oldest)
  return count_passing(is_after, time, guess > 1 and guess - guess % 1 or 1)
end

-- Drops the entries up to `horizon`, which the newest is after. Steady traffic has only one.
local function expire(horizon)
  local count = math.max(log.count - 1, 1)
  local oldest, base = entry(count)
  if oldest <= horizon then
    count = math.max(count_after(horizon), 1)
    oldest, base = entry(count)
  end
  log.count, log.oldest, log.base = count, oldest, base
end

-- Whether this entry and the newer ones add up to at most `allowed`.
local function fits(index, allowed)
  local time, before = entry(index)
  local list = lists and lists[log.key]
  return (log.total - before) % TOTALS - (list and list.late and use('late_refunds').since(list, time) or 0) <= allowed
end

-- Out: the time of the entry that must expire for at most `allowed` to remain.
local function last_in_the_way(allowed)
  return (entry(count_passing(fits, allowed, log.count - 1) + 1))
end

-- Gives the newest entry the current time, so that a new charge can join it. What it has then counts
-- for a little longer, and never for less.
local function move_newest_up()
  local time, size = log.time, log.size
  if log.in_value == 0 then return end
  local _, before = entry(1)
  log.value = encode(FORMATS[size], time, before) .. sub(log.value, log.start + size + 1)
  log.start, log.last = 0, time
  if log.count == 1 then log.oldest = time end
end

return {
  FORMATS = FORMATS, entry = entry, count_after = count_after, expire = expire, last_in_the_way = last_in_the_way,
  move_newest_up = move_newest_up,
}
