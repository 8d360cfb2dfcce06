-- Stores or removes one block or override.
--
-- ARGV[3]  its bucket; a test's time, or 0; and how long it lasts, or 0 for good
-- ARGV[4]  its name
-- ARGV[5]  its details. Without them, it is removed.
-- Reply    what happened; then the bucket's number, its version and its entries
local NOT_FOUND, DONE, FULL, BUCKET_FULL = 0, 1, 2, 3
local MAX_ENTRIES, MAX_IN_BUCKET = 100000, 1000
-- The lengths of the name and the details, the end, the start, and the version that wrote it.
local ENTRY, ENTRY_SIZE = '<I2I2I6I6I6', 22

local bucket, time, lasts = struct.unpack('<ddd', ARGV[3])
local name, details = ARGV[4], ARGV[5]
if time == 0 then time = now end

local exists, index, version, count = read_index()
-- Versions start from the time, so that they are not used again after the store has lost its data.
version = math.max(version + 1, now)

local function earlier(one, other)
  return (one == 0 or other ~= 0 and other < one) and other or one
end

-- Out: the bucket's entries without the named one and those that have ended; how many were dropped;
-- the first end among the rest, or 0; and whether the named one was in force.
local function sift(number)
  local stored, kept, dropped, first_end, was_found = exists and read_bucket(number) or '', {}, 0, 0, false
  local at = 1
  while at + ENTRY_SIZE <= #stored do
    local name_length, details_length, ends = struct.unpack('<I2I2I6', stored, at)
    local name_at = at + ENTRY_SIZE
    local after = name_at + name_length + details_length
    if after > #stored + 1 then break end
    if ends ~= 0 and ends <= time then
      dropped = dropped + 1
    elseif name_length == #name and string.sub(stored, name_at, name_at + name_length - 1) == name then
      dropped, was_found = dropped + 1, true
    else
      kept[#kept + 1], first_end = string.sub(stored, at, after - 1), earlier(first_end, ends)
    end
    at = after
  end
  return kept, dropped, first_end, was_found
end

local function set_in_index(at, number)
  index = string.sub(index, 1, at - 1) .. struct.pack('<I6', number) .. string.sub(index, at + WIDTH)
end

local function create_list()
  local empty = {}
  for place = 1, BUCKETS + 1 do empty[place] = '' end
  redis.call('DEL', LIST)
  redis.call('LPUSH', LIST, unpack(empty))
  exists = true
end

local function save(number, entries, first_end, added)
  if not exists then create_list() end
  count = math.max(count + added, 0)
  set_in_index(VERSIONS + number * WIDTH, version)
  set_in_index(ENDS + number * WIDTH, first_end)
  index = struct.pack(HEADER, FORMAT, version, count) .. string.sub(index, VERSIONS)
  redis.call('LSET', LIST, whole(number + 1), entries)
  redis.call('LSET', LIST, '0', index)
  renew(version)
end

-- Clears one bucket of entries that have ended. Out: whether there was one.
local function make_room()
  for number = 0, BUCKETS - 1 do
    local ends = struct.unpack('<I6', index, ENDS + number * WIDTH)
    if ends ~= 0 and ends <= time then
      local kept, dropped, first_end = sift(number)
      save(number, table.concat(kept), first_end, -dropped)
      return true
    end
  end
end

local kept, dropped, first_end, was_found = sift(bucket)
if details then
  if #kept >= MAX_IN_BUCKET then return struct.pack('<d', BUCKET_FULL) end
  if count - dropped >= MAX_ENTRIES and not make_room() then return struct.pack('<d', FULL) end
  local ends = lasts > 0 and time + lasts or 0
  kept[#kept + 1] = struct.pack(ENTRY, #name, #details, ends, time, version) .. name .. details
  first_end = earlier(first_end, ends)
elseif not was_found then
  return struct.pack('<d', NOT_FOUND)
end
local entries = table.concat(kept)
save(bucket, entries, first_end, (details and 1 or 0) - dropped)
return struct.pack('<ddd', DONE, bucket, version) .. measured(entries)
