-- Where a long log lives. A short one is a single string, which the batch's one MGET fetches.
-- Past CHUNK entries its key becomes a list: that string first, then chunks of CHUNK older entries.
-- A check reads the string and seldom more than one chunk, however long the log is.
local CHUNK = 120
-- For each slot that is a list: how many chunks it has, and those read so far.
local lists = {}

-- MGET answers the same for a list as for no key. One EXISTS usually rules lists out.
local function find_lists()
  local absent, count = {}, 0
  for slot = 1, #KEYS do
    if not stored[slot] then absent[count + 1], count = KEYS[slot], count + 1 end
  end
  if count == 0 or call('EXISTS', unpack(absent)) == 0 then return end
  for slot = 1, #KEYS do
    local length = not stored[slot] and redis.pcall('LLEN', KEYS[slot])
    if type(length) == 'number' and length > 0 then
      stored[slot], lists[slot] = call('LINDEX', KEYS[slot], '0'), { length = length - 1 }
      states[slot] = stored[slot]
    end
  end
end

function define.chunks()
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

  -- Stores a log with `spilled` live entries in chunks. False means that a plain SET will do.
  local function write(slot, ttl, header_size, entry_size, spilled)
    local key, state, list = KEYS[slot], states[slot], lists[slot]
    local pieces, stop, chunk_size = {}, #state, CHUNK * entry_size
    while stop - header_size > chunk_size do
      pieces[#pieces + 1], stop = sub(state, stop - chunk_size + 1, stop), stop - chunk_size
    end
    if spilled == 0 and not (pieces[1] and (list or can_recreate(key))) then return false end

    pieces[#pieces + 1] = sub(state, 1, stop)
    if list then
      local live = math.ceil(spilled / CHUNK)
      call('LSET', key, '0', table.remove(pieces, 1))
      if live < list.length then call('LTRIM', key, '0', whole(live)) end
    else
      call('DEL', key)
    end
    for _, piece in ipairs(pieces) do call('LPUSH', key, piece) end
    call('PEXPIRE', key, ttl)
    return true
  end

  return { read = read, take = take, write = write }
end
