-- What reading and writing the blocks and overrides have in common.
--
-- KEYS[1]  a list: the index, and then the buckets, which are numbered from 0
-- KEYS[2]  the index's version again, where a heartbeat can read it at no cost
--
-- The index is a header, each bucket's version, and the time at which each bucket's first entry ends.
local LIST, STAMP = KEYS[1], KEYS[2]
local BUCKETS, WIDTH = 1024, 6
local HEADER, HEADER_SIZE = '<BI6I3', 10
local VERSIONS, ENDS = HEADER_SIZE + 1, HEADER_SIZE + 1 + BUCKETS * WIDTH
local LIFE = 400 * DAY

-- Out: whether the store has the list; its index, or else an empty one; its version; and the number of entries.
local function read_index()
  local index = redis.pcall('LINDEX', LIST, '0')
  local fits = type(index) == 'string' and #index == ENDS - 1 + BUCKETS * WIDTH and string.byte(index) == FORMAT
  if not fits or redis.call('LLEN', LIST) ~= BUCKETS + 1 then
    return false, string.rep('\0', ENDS - 1 + BUCKETS * WIDTH), 0, 0
  end
  local _, version, count = struct.unpack(HEADER, index)
  return true, index, version, count
end

local function read_bucket(bucket)
  return redis.call('LINDEX', LIST, whole(bucket + 1))
end

local function renew(version)
  redis.call('PEXPIRE', LIST, whole(LIFE))
  redis.call('SET', STAMP, struct.pack('<BI6', FORMAT, version), 'PX', whole(LIFE))
end

