-- Decides one batch of checks.
--
-- KEYS     every key that the batch touches, each once; a key's index here is its "slot"
-- ARGV[1]  a header (below), the batch's distinct plans (driver.lua), and a receipt for each
--          settlement (operations.lua)
-- ARGV[2]  four bytes for each check: its plan, the slots of its state and of its ban, and whether
--          its stack goes on
-- Reply    one string of doubles: the time, then four for each check (shared.lua)
--
-- All times are epoch milliseconds. Numbers reach Redis only as packed bytes or through '%.0f',
-- because Lua's own conversion keeps 14 digits.

-- A test clock sends `now`, and a `grace` so that real time does not expire its keys.
-- `cold_since` is when the warm-up began, or 0 while that is not known.
local now, grace, cold_since, server, in_cluster, is_light, is_probe, plan_count, cursor =
  struct.unpack('<ddddBBBB', ARGV[1])

local call = redis.call
-- When an ACL forbids a command, not every server says which. A probe does.
if is_probe == 1 then
  call = function(command, ...)
    local reply = redis.pcall(command, ...)
    if type(reply) == 'table' and reply.err then error(command .. ': ' .. reply.err, 0) end
    return reply
  end
end

if now == 0 then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Each check's four bytes are replaced by its answer, which saves growing a second table.
local checks = { string.byte(ARGV[2], 1, -1) }
-- Each slot's string, or false: as Redis has it, and as it is now.
local stored = call('MGET', unpack(KEYS))
local states = { unpack(stored) }
-- For the few slots that need it: a new expiry, and a writer of its own.
local expiries, writers = {}, nil

local built, build = {}, nil

local function use(name)
  built[name] = built[name] or build(name)
  return built[name]
end

