-- Keeps what belongs to a whole fleet of servers, and to no one budget. A run does one thing.
--
-- KEYS     those of that thing, all under {meta}
-- ARGV[1]  its name
-- ARGV[2]  the time in epoch milliseconds, or 0 to ask the store
-- Reply    one string

local FORMAT, DAY = 0xF1, 86400000
-- A reply stops growing past this size, so that no run holds the store for long: Lua hashes each string that it makes.
local PIECE_SIZE = 65536

local now = struct.unpack('<d', ARGV[2])
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua's own conversion of a number keeps only 14 digits.
local function whole(number)
  return string.format('%.0f', number)
end

-- Text as a reply holds it: after its length.
local function measured(text)
  return struct.pack('<I4', #text) .. text
end

