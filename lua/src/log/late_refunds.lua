-- The notes of refunds that lie far back in a long log. Each says by how much the entry of some time
-- is too large. There is about one for each chunk at most, and it goes with its entry.
--
-- They are the list's last element: a marker, their sum, and each one's time and amount, oldest first.
-- `list.late` is that string, if there are any. Format 1's script never reads that element, and drops
-- it when it writes. The refunds are then lost, and no charge is.
local HEADER, HEADER_SIZE, MARKER = '<BI5', 6, 0xD1
local NOTE, NOTE_SIZE = '<I6I5', 11

-- Out: how many notes are from before `time`.
local function count_before(notes, time)
  local low, high = 0, (#notes - HEADER_SIZE) / NOTE_SIZE
  -- Most questions are about the log's oldest entry.
  if decode(NOTE, notes, HEADER_SIZE + 1) >= time then return 0 end
  while low < high do
    local middle = floor((low + high) / 2)
    if decode(NOTE, notes, HEADER_SIZE + middle * NOTE_SIZE + 1) < time then low = middle + 1 else high = middle end
  end
  return low
end

-- Out: the sum of the oldest `count` notes. A search asks many times, so `list.sums` keeps the answers.
local function sum_of_oldest(list, count)
  local sums = list.sums or { [0] = 0 }
  list.sums = sums
  while #sums < count do
    local done = #sums
    local length = math.min(count - done, CHUNK)
    local fields = { decode('<' .. string.rep('I6I5', length), list.late, HEADER_SIZE + done * NOTE_SIZE + 1) }
    for index = 1, length do sums[done + index] = sums[done + index - 1] + fields[2 * index] end
  end
  return sums[count]
end

-- Out: by how much the entries from `time` on are too large.
local function since(list, time)
  local _, sum = decode(HEADER, list.late)
  local count = count_before(list.late, time)
  return count > 0 and (sum - sum_of_oldest(list, count)) % (MOST + 1) or sum
end

-- Out: by how much the entry of `time` is too large; and how many bytes come before its note.
local function at(list, time)
  local notes = list.late
  local offset = HEADER_SIZE + count_before(notes, time) * NOTE_SIZE
  if offset == #notes then return 0, offset end
  local its_time, amount = decode(NOTE, notes, offset + 1)
  return its_time == time and amount or 0, offset
end

-- Notes that the entry of `time` is too large by `amount` more.
local function add(list, time, amount)
  local notes, sum, noted, offset = list.late or '', 0, 0, HEADER_SIZE
  if list.late then
    sum = select(2, decode(HEADER, notes))
    noted, offset = at(list, time)
  end
  local older, newer = sub(notes, HEADER_SIZE + 1, offset), sub(notes, offset + (noted > 0 and NOTE_SIZE or 0) + 1)
  list.late = encode(HEADER, MARKER, sum + amount) .. older .. encode(NOTE, time, noted + amount) .. newer
  list.sums = nil
end

-- Drops the notes from before `oldest`.
local function expire(list, oldest)
  local count = count_before(list.late, oldest)
  if count == 0 then return end
  local rest = sub(list.late, HEADER_SIZE + count * NOTE_SIZE + 1)
  list.late, list.sums = rest ~= '' and encode(HEADER, MARKER, since(list, oldest)) .. rest or nil, nil
end

return { since = since, at = at, add = add, expire = expire }
