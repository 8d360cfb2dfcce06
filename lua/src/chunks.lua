-- Where a long log lives. A short one is a single string, which the batch's one MGET fetches.
-- Past CHUNK entries its key becomes a list: that string first, then chunks of CHUNK older entries.
-- A check reads the string and seldom more than one chunk, however long the log is.

-- For each slot that is a list: how many chunks it has, and those read so far.
local lists = {}

local function whole(number)
  return string.format('%.0f', number)
end

local function find()
  for slot = 1, #KEYS do
    local length = not stored[slot] and redis.pcall('LLEN', KEYS[slot])
    if type(length) == 'number' and length > 0 then
      stored[slot], lists[slot] = call('LINDEX', KEYS[slot], '0'), { length = length - 1 }
      states[slot] = stored[slot]
    end
  end
  return lists
end

-- A chunk of the wrong size is junk, and reads as zeros so that it cannot fail the batch.
local function read(slot, index, entry_size)
  local list = lists[slot]
  if not list[index] then
    local chunk = call('LINDEX', KEYS[slot], whole(index))
    list[index] = chunk and #chunk == CHUNK * entry_size and chunk or string.rep('\0', CHUNK * entry_size)
  end
  return list[index]
end

-- Removes and returns the newest `count` chunks. The last stays behind, for `write` to replace.
local function take(slot, count, entry_size)
  local taken = {}
  for index = 1, count do taken[index] = read(slot, index, entry_size) end
  call('LTRIM', KEYS[slot], whole(count), '-1')
  lists[slot] = { length = lists[slot].length - count }
  return table.concat(taken)
end

-- A string becomes a list through DEL, and a cluster node that is giving a slot away refuses to
-- create a key in it. Asking for a key that is absent tells; the log then stays a string for now.
local function can_recreate(key)
  return in_cluster == 0 or type(redis.pcall('EXISTS', key .. '~')) == 'number'
end

-- Stores a log in chunks. False means that a plain SET will do.
local function write(slot, period, ttl)
  local key, state, list = KEYS[slot], states[slot], lists[slot]
  local last, _, count, _, _, held, start, size = use('sl').read(state, slot, period)
  if not last then return false end
  local pieces, stop, chunk_size = {}, #state, CHUNK * size
  while stop - start > chunk_size do
    pieces[#pieces + 1], stop = sub(state, stop - chunk_size + 1, stop), stop - chunk_size
  end
  if count == held and not (pieces[1] and (list or can_recreate(key))) then return false end

  pieces[#pieces + 1] = sub(state, 1, stop)
  if list then
    local live = math.ceil((count - held) / CHUNK)
    call('LSET', key, '0', table.remove(pieces, 1))
    if live < list.length then call('LTRIM', key, '0', whole(live)) end
  else
    call('DEL', key)
  end
  for _, piece in ipairs(pieces) do call('LPUSH', key, piece) end
  call('PEXPIRE', key, ttl)
  return true
end

-- Has the driver store this slot through `write`, which it does only along with a new expiry.
local function write_later(slot, period)
  writers = writers or {}
  writers[slot] = function(ttl) return write(slot, period, ttl) end
end

return { find = find, read = read, take = take, write_later = write_later }
