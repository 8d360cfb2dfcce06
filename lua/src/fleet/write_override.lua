-- Stores or removes one block or override.
--
-- ARGV[3]  its bucket; a test's time, or 0; and how long it lasts, or 0 for good
-- ARGV[4]  its name
-- ARGV[5]  its details. Without them, it is removed.
-- Reply    what happened; then the bucket's version before and after, and the entry as it is stored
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

-- Takes the named entry, and those that have ended, out of a bucket.
-- Out: the rest; how many were kept and dropped; the first end among them, or 0; whether the named one was in force.
local function sift(number)
  local stored = exists and read_bucket(number) or ''
  local runs, kept, dropped, first_end, was_found = {}, 0, 0, 0, false
  local at, run_start = 1, 1
  while at + ENTRY_SIZE <= #stored do
    local name_length, details_length, ends = struct.unpack('<I2I2I6', stored, at)
    local name_at = at + ENTRY_SIZE
    local after = name_at + name_length + details_length
    if after > #stored + 1 then break end
    local has_ended = ends ~= 0 and ends <= time
    if has_ended or name_length == #name and string.sub(stored, name_at, name_at + name_length - 1) == name then
      runs[#runs + 1], run_start = string.sub(stored, run_start, at - 1), after
      dropped, was_found = dropped + 1, was_found or not has_ended
    else
      kept, first_end = kept + 1, earlier(first_end, ends)
    end
    at = after
  end
  runs[#runs + 1] = string.sub(stored, run_start, at - 1)
  return table.concat(runs), kept, dropped, first_end, was_found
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
  local version_at, end_at = VERSIONS + number * WIDTH, ENDS + number * WIDTH
  index = struct.pack(HEADER, FORMAT, version, count) .. string.sub(index, VERSIONS, version_at - 1)
    .. struct.pack('<I6', version) .. string.sub(index, version_at + WIDTH, end_at - 1)
    .. struct.pack('<I6', first_end) .. string.sub(index, end_at + WIDTH)
  redis.call('LSET', LIST, whole(number + 1), entries)
  redis.call('LSET', LIST, '0', index)
  renew(version)
end

-- Clears one bucket of entries that have ended. Out: whether there was one.
local function make_room()
  for number = 0, BUCKETS - 1 do
    local ends = struct.unpack('<I6', index, ENDS + number * WIDTH)
    if ends ~= 0 and ends <= time then
      local rest, _, dropped, first_end = sift(number)
      save(number, rest, first_end, -dropped)
      return true
    end
  end
end

local before, entry = struct.unpack('<I6', index, VERSIONS + bucket * WIDTH), ''
local rest, kept, dropped, first_end, was_found = sift(bucket)
if details then
  if kept >= MAX_IN_BUCKET then return struct.pack('<d', BUCKET_FULL) end
  if count - dropped >= MAX_ENTRIES and not make_room() then return struct.pack('<d', FULL) end
  local ends = lasts > 0 and time + lasts or 0
  entry = struct.pack(ENTRY, #name, #details, ends, time, version) .. name .. details
  first_end = earlier(first_end, ends)
elseif not was_found then
  return struct.pack('<d', NOT_FOUND)
end
save(bucket, rest .. entry, first_end, (details and 1 or 0) - dropped)
return struct.pack('<ddd', DONE, before, version) .. entry
