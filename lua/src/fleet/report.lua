-- Adds one server's counts to a minute of the fleet's traffic, and replaces its list of refused callers.
--
-- KEYS[1]  the reporters: each one's id, the number of its last report, and when that came
-- KEYS[2]  the minute: for each rule, the length of its name, four counts, and the name
-- KEYS[3]  this server's refused callers
-- ARGV[3]  this server's id, and the report's number
-- ARGV[4]  the counts to add, laid out as in the minute
-- ARGV[5]  the refused callers, if they have changed
-- Reply    nothing
local REPORTERS, MINUTE, REFUSED = KEYS[1], KEYS[2], KEYS[3]
local REPORTER, REPORTER_SIZE, COUNTS, COUNTS_SIZE = '<I6I6I6', 18, '<I2I6I6I6I6', 26
local REPORTER_LIFE, MINUTE_LIFE, REFUSED_LIFE = 7200000, 3660000, 600000
local MARK = string.char(FORMAT)

local id, number = struct.unpack('<dd', ARGV[3])

local function without_mark(stored)
  return stored and string.byte(stored) == FORMAT and string.sub(stored, 2) or ''
end

-- Out: the other servers that have reported lately, and the number of this one's last report.
local function read_reporters(stored)
  local others, last = {}, 0
  for at = 1, #stored - REPORTER_SIZE + 1, REPORTER_SIZE do
    local other, its_number, time = struct.unpack(REPORTER, stored, at)
    if other == id then
      last = its_number
    elseif math.abs(now - time) < REPORTER_LIFE then
      others[#others + 1] = string.sub(stored, at, at + REPORTER_SIZE - 1)
    end
  end
  return table.concat(others), last
end

-- Out: the two lists of counts as one.
local function add(stored, reported)
  local rows, place_of = {}, {}
  for _, list in ipairs({ stored, reported }) do
    local at = 1
    while at + COUNTS_SIZE <= #list do
      local length, admitted, refused, shadow, degraded = struct.unpack(COUNTS, list, at)
      local after = at + COUNTS_SIZE + length
      if after > #list + 1 then break end
      local name = string.sub(list, at + COUNTS_SIZE, after - 1)
      local place = place_of[name]
      if place then
        local _, a, r, s, d = struct.unpack(COUNTS, rows[place])
        rows[place] = struct.pack(COUNTS, length, admitted + a, refused + r, shadow + s, degraded + d) .. name
      else
        rows[#rows + 1] = string.sub(list, at, after - 1)
        place_of[name] = #rows
      end
      at = after
    end
  end
  return table.concat(rows)
end

local reporters, minute = unpack(redis.call('MGET', REPORTERS, MINUTE))
local others, last = read_reporters(without_mark(reporters))
-- A server that heard no reply sends its report again.
if number <= last then return '' end
redis.call('SET', REPORTERS, MARK .. others .. struct.pack(REPORTER, id, number, now), 'PX', whole(REPORTER_LIFE))
redis.call('SET', MINUTE, MARK .. add(without_mark(minute), ARGV[4]), 'PX', whole(MINUTE_LIFE))
if ARGV[5] then redis.call('SET', REFUSED, ARGV[5], 'PX', whole(REFUSED_LIFE)) end
return ''
