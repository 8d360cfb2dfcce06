-- Renews a server's place in the list of servers, and tells it what others have changed.
--
-- KEYS[1]  the servers: the number of the last change, then each server's id and the end of its lease
-- KEYS[2]  the latest changes, newest first: each one's number, its server's id, and its text
-- KEYS[3]  the version of the blocks and overrides
-- ARGV[3]  this server's id; its lease, or 0 to leave; and the number of the last change that it has
--          seen, or -1 if it has just started
-- ARGV[4]  and any after it: changes to announce
-- Reply    the number of servers, whether this one was listed, the number of the last change, the version
--          of the blocks and overrides, the time, and the changes that are new to this server, newest first
local SERVERS, CHANGES = KEYS[1], KEYS[2]
local HEADER, HEADER_SIZE, PAIR, PAIR_SIZE = '<BI6', 7, '<I6I6', 12
local CHANGES_KEPT = 1000

local id, lease, seen = struct.unpack('<ddd', ARGV[3])
local stored, stamp = unpack(redis.call('MGET', SERVERS, KEYS[3]))

-- Out: the number of the last change; the other servers whose leases still run; whether this one's does.
local function read_servers()
  local others, was_listed = {}, false
  -- Numbers start from the time, so that they still rise after Redis has lost its data.
  if not stored or #stored % PAIR_SIZE ~= HEADER_SIZE or string.byte(stored) ~= FORMAT then return now, others end
  for at = HEADER_SIZE + 1, #stored, PAIR_SIZE do
    local other, ends = struct.unpack(PAIR, stored, at)
    if other == id then
      was_listed = ends > now
    elseif ends > now and ends < now + DAY then
      others[#others + 1] = string.sub(stored, at, at + PAIR_SIZE - 1)
    end
  end
  local _, last = struct.unpack(HEADER, stored)
  return last, others, was_listed
end

-- In: the number of the last change. Out: the same, with this server's changes added.
local function announce(last)
  if type(redis.pcall('LLEN', CHANGES)) ~= 'number' then redis.call('DEL', CHANGES) end
  for index = 4, #ARGV do
    last = last + 1
    redis.call('LPUSH', CHANGES, struct.pack(PAIR, last, id) .. ARGV[index])
  end
  redis.call('LTRIM', CHANGES, '0', whole(CHANGES_KEPT - 1))
  redis.call('PEXPIRE', CHANGES, whole(DAY))
  return last
end

-- In: the number of the last change. Out: other servers' changes after `seen`, as the reply has them.
local function news(last)
  local pieces = {}
  for index = 0, math.min(last - seen, CHANGES_KEPT) - 1 do
    local change = redis.pcall('LINDEX', CHANGES, whole(index))
    if type(change) ~= 'string' or #change < PAIR_SIZE then break end
    local number, author = struct.unpack(PAIR, change)
    if number <= seen then break end
    if author ~= id then
      pieces[#pieces + 1] = measured(string.sub(change, PAIR_SIZE + 1))
    end
  end
  return table.concat(pieces)
end

local last, servers, was_listed = read_servers()
if ARGV[4] then last = announce(last) end
if lease > 0 then servers[#servers + 1] = struct.pack(PAIR, id, now + lease) end
if #servers > 0 then
  redis.call('SET', SERVERS, struct.pack(HEADER, FORMAT, last) .. table.concat(servers), 'PX', whole(DAY))
else
  redis.call('DEL', SERVERS)
end
local version = stamp and #stamp == HEADER_SIZE and struct.unpack('<I6', stamp, 2) or 0
return struct.pack('<ddddd', #servers, was_listed and 1 or 0, last, version, now) .. (seen >= 0 and news(last) or '')
