-- Takes a charge back out of the open log.
--
-- Each entry holds the total before it, so a refund lowers every newer entry. That is done only near
-- the head of the log. Further back it lowers those in its own chunk, which leaves the chunk's newest
-- entry too large by the same amount, and late_refunds.lua keeps a note of that.
local log, entries = use('sl').log, use('log_entries')
local entry, TOTALS = entries.entry, MOST + 1

-- Out: the first `count` entries of `bytes` after `start`, with `amount` taken from each total.
local function lowered(bytes, start, count, amount)
  local pieces, size = {}, log.size
  for first = 0, count - 1, CHUNK do
    local length = math.min(CHUNK, count - first)
    local format = '<' .. string.rep(sub(entries.FORMATS[size], 2), length)
    local fields = { decode(format, bytes, start + first * size + 1) }
    for index = 2, 2 * length, 2 do fields[index] = (fields[index] - amount) % TOTALS end
    pieces[#pieces + 1] = encode(format, unpack(fields, 1, 2 * length))
  end
  return table.concat(pieces)
end

-- For an entry in the log's string or its first chunk. One that is emptied goes, so that refunded
-- requests do not grow the log.
local function refund_near(index, amount, is_emptied)
  local size, count = log.size, log.count
  local last = is_emptied and index == 1 and count > 1 and entry(2) or log.last
  if is_emptied and index == count and count > 1 then log.oldest = entry(count - 1) end

  local bytes, start = log.value, log.start
  if index > log.in_value then bytes = bytes .. use('chunks').take_first(log.key, size) end
  local kept = sub(bytes, start + (is_emptied and index or index - 1) * size + 1, start + count * size)
  log.value, log.start = index > 1 and lowered(bytes, start, index - 1, amount) .. kept or kept, 0
  log.last, log.count, log.in_value = last, is_emptied and count - 1 or count, #log.value / size
  log.total = (log.total - amount) % TOTALS
end

-- For an entry in any later chunk.
local function refund_far(index, amount)
  local chunks, list, size = use('chunks'), lists[log.key], log.size
  local older = index - log.in_value - 1
  local chunk, newer = floor(older / CHUNK) + 1, older % CHUNK
  local bytes = chunks.read(log.key, chunk, size)
  use('late_refunds').add(list, (entry(index - newer)), amount)
  if newer > 0 then chunks.replace(log.key, chunk, lowered(bytes, 0, newer, amount) .. sub(bytes, newer * size + 1)) end
end

-- In:  the amount; the time of the charge; and the grain of time, within which its entry may have moved up.
-- Out: the room after the refund, or false if the charge was not found.
return function(amount, stamp, grain)
  if log.count == 0 or stamp > log.last then return false end
  local index = stamp == log.last and 1 or stamp <= log.oldest and log.count or entries.count_after(stamp - 1)
  if index == 0 then return false end
  local time, before = entry(index)
  if time - time % grain ~= stamp - stamp % grain then return false end

  local list = lists and lists[log.key]
  local in_entry = ((index == 1 and log.total or select(2, entry(index - 1))) - before) % TOTALS
  local charged = in_entry - (list and list.late and use('late_refunds').at(list, time) or 0)
  if amount > charged then amount = charged end
  if amount <= 0 then return false end

  if index <= log.in_value + CHUNK then
    refund_near(index, amount, amount == in_entry)
  elseif use('chunks').make_room_for_notes(list, log.count - log.in_value) then
    refund_far(index, amount)
  else
    return false
  end
  log.spent = log.spent - amount
  return log.calls - log.spent
end
