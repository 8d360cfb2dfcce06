-- Where a long log lives. A short one is a single string, which the batch's one MGET fetches. Past CHUNK
-- entries its key becomes a list: that string, then chunks of CHUNK older entries, then the notes of
-- late_refunds.lua. A check seldom reads more than one chunk, however long the log is.
--
-- `lists[key]` has:
--   exists        whether Redis has the key as a list
--   size          the size of an entry, once the log has changed
--   chunks        how many chunks Redis has, once the log has been opened
--   taken         how many of the first of those have moved into the string
--   read, changed chunks by their place in Redis's list
--   is_cut_short  a chunk is missing, which only damage can cause
--   is_rebuilt    it is to be written anew
--   stored_notes  the last element, if that is for notes
local NO_NOTES = '\209\0\0\0\0\0'
local NOTE_SIZE = 11
-- In chunks. Reading and writing this many takes Redis about two milliseconds.
local MOST_TO_REBUILD = 200

lists = {}

local function whole(number)
  return string.format('%d', number)
end

-- Finds the logs that are lists, and gives them their first element as their value.
local function find()
  for _, key in ipairs(logs) do
    local first = not stored[key] and redis.pcall('LINDEX', names[key], '0')
    if type(first) == 'string' then
      stored[key], values[key] = first, first
      lists[key] = {
        key = key, exists = true, taken = 0, read = {}, chunks = false, stored_notes = false, size = false,
      }
    end
  end
end

-- Reads a list's notes. In: how many entries its chunks should have. Out: whether they can.
local function measure(list, entries)
  local name = names[list.key]
  local last = call('LINDEX', name, '-1')
  if last == NO_NOTES or #last % NOTE_SIZE == #NO_NOTES and byte(last) == byte(NO_NOTES) then
    list.chunks, list.stored_notes = (entries + -entries % CHUNK) / CHUNK, last
    if #last > #NO_NOTES then list.late = last end
    return true
  end
  local chunks = call('LLEN', name) - 1
  list.chunks = entries <= chunks * CHUNK and chunks or nil
  return list.chunks ~= nil
end

-- In: the number of entries that a log's header states, and that its string has.
-- Out: whether the list can hold the others.
local function holds(list, count, in_value)
  if count ~= in_value and not (list.exists and count > in_value and in_value % 1 == 0) then return false end
  return list.chunks or measure(list, count - in_value)
end

-- Out: a chunk, counted from the newest. One of the wrong size is junk, and reads as zeros so that it
-- cannot fail the batch.
local function read(key, index, entry_size)
  local list = lists[key]
  local place = list.taken + index
  local chunk = list.read[place]
  if not chunk then
    chunk = call('LINDEX', names[key], whole(place))
    if not chunk then list.is_cut_short = true end
    if not chunk or #chunk ~= CHUNK * entry_size then chunk = string.rep('\0', CHUNK * entry_size) end
    list.read[place] = chunk
  end
  return chunk
end

local function replace(key, index, chunk)
  local list = lists[key]
  list.changed = list.changed or {}
  list.read[list.taken + index], list.changed[list.taken + index] = chunk, chunk
end

-- Out: the newest chunk, whose entries the caller moves into the log's string.
local function take_first(key, entry_size)
  local chunk = read(key, 1, entry_size)
  lists[key].taken = lists[key].taken + 1
  return chunk
end

-- A list that format 1 wrote has no element for notes, and none can be added at its end. A chunk that
-- has expired can take them, or else a short list is built anew.
-- In: how many live entries are in chunks. Out: whether notes can be kept.
local function make_room_for_notes(list, entries)
  if list.stored_notes or list.taken + math.ceil(entries / CHUNK) < list.chunks then return true end
  list.is_rebuilt = list.chunks <= MOST_TO_REBUILD
  return list.is_rebuilt
end

-- Has write.lua store a changed log through `write`. Out: whether the key can keep its expiry.
local function prepare(key, entry_size)
  lists[key] = lists[key] or { chunks = 0 }
  lists[key].size = entry_size
  return lists[key].exists and lists[key].chunks and not lists[key].is_rebuilt
end

-- A string becomes a list through DEL, and a cluster node that is giving a slot away refuses to create
-- a key in it. Asking for a key that is absent tells; the log then stays a string for now.
local function can_recreate(name)
  return in_cluster == 0 or type(redis.pcall('EXISTS', name .. '~')) == 'number'
end

-- Out: a log's string cut into full chunks, oldest first, and then the rest with its header.
local function cut(value, start, chunk_size)
  local pieces, stop = {}, #value
  while stop - start > chunk_size do
    pieces[#pieces + 1], stop = sub(value, stop - chunk_size + 1, stop), stop - chunk_size
  end
  pieces[#pieces + 1] = stop < #value and sub(value, 1, stop) or value
  return pieces
end

-- Writes a list from its end to its start. In: the pieces of its string, and how many chunks are live.
local function create(key, pieces, live)
  local elements = { lists[key].late or NO_NOTES }
  for index = live, 1, -1 do elements[#elements + 1] = read(key, index, lists[key].size) end
  for _, piece in ipairs(pieces) do elements[#elements + 1] = piece end
  call('DEL', names[key])
  call('LPUSH', names[key], unpack(elements))
end

-- Brings a list up to date. In: the pieces of its string, and how many of its chunks are live.
-- Only a damaged list is shorter than its header says, and that must not fail the batch.
local function update(name, list, pieces, live)
  local first, last, notes = list.taken, list.taken + live, list.late or NO_NOTES
  if list.changed then
    for place, chunk in pairs(list.changed) do
      if place > first and place <= last then redis.pcall('LSET', name, whole(place), chunk) end
    end
  end
  if last < list.chunks then
    redis.pcall('LSET', name, whole(last + 1), notes)
  elseif list.stored_notes and notes ~= list.stored_notes then
    call('LSET', name, '-1', notes)
  end
  if first > 0 or last < list.chunks then call('LTRIM', name, whole(first), whole(last + 1)) end

  call('LSET', name, '0', pieces[1])
  if pieces[2] then call('LPUSH', name, unpack(pieces, 2)) end
end

-- Stores a key that is or may become a list. In: its new time to live, if it has one.
local function write(key, ttl)
  local name, value, list = names[key], values[key], lists[key]
  -- A refused stack may have taken its change back.
  local has_new_notes = list.late and list.late ~= list.stored_notes
  if not (list.size and (ttl or value ~= stored[key] or has_new_notes)) then return end

  local header_at = byte(value) == BUCKET_FORMAT and BUCKET_SIZE or 0
  local _, _, oldest, count = decode('<BI6I6I3', value, header_at + 1)
  local start = header_at + 26
  local live = math.ceil((count - (#value - start) / list.size) / CHUNK)
  local pieces = cut(value, start, CHUNK * list.size)
  if list.late then use('late_refunds').expire(list, oldest) end

  local is_long, is_whole = live > 0 or pieces[2] or list.late, list.exists and list.chunks and not list.is_cut_short
  if is_long and ttl and (list.is_rebuilt or not is_whole) and can_recreate(name) then
    create(key, pieces, is_whole and live or 0)
    call('PEXPIRE', name, ttl)
  elseif is_long and is_whole then
    update(name, list, pieces, live)
    if ttl then call('PEXPIRE', name, ttl) end
  elseif ttl then
    call('SET', name, value, 'PX', ttl)
  else
    call('SET', name, value, 'KEEPTTL')
  end
end

write_list = write

return {
  find = find, holds = holds, read = read, replace = replace, take_first = take_first,
  make_room_for_notes = make_room_for_notes, prepare = prepare,
}
