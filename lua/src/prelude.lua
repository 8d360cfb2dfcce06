-- Decides one batch of checks. ratelimit-core's store/script/ writes the arguments and reads the reply.
--
-- KEYS     every key that the batch touches, each once. In this script a `key` is an index into KEYS.
-- ARGV[1]  a header (below), the batch's distinct plans (driver.lua), and then, in the order of the
--          checks, the details that some operations read for themselves
-- ARGV[2]  three bytes for each check: its plan, its budget's key, and its side key or 0. The side key
--          holds the budget's ban, its holds, or the log in which format 1 kept Concurrency's places.
-- Reply    one string of doubles: the time, then each check's answer (answers.lua)
--
-- All times are epoch milliseconds. Numbers reach Redis only as packed bytes or through '%d', because
-- Lua's own conversion keeps 14 digits.

local encode, decode = struct.pack, struct.unpack

-- now, grace  from a test clock, whose keys get the grace so that real time does not expire them; or 0
-- cold_since  when the warm-up began, or 0 while that is not known
-- log_keys    a byte for each key that may hold a log
-- cursor      where the unread part of ARGV[1] starts
local now, grace, cold_since, server, in_cluster, is_light, is_probe, plan_count, log_keys, cursor =
  decode('<ddddBBBBs', ARGV[1])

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
  local micros = time[2] + 0
  now = time[1] * 1000 + (micros - micros % 1000) / 1000
end

-- Each key's string, or false: as Redis has it, and as the checks so far have left it. Nothing is
-- written before the last check has run. The empty string deletes a key.
local stored = call('MGET', unpack(KEYS))
local values = { unpack(stored) }
-- The new expiry of each key that needs one.
local expiries = {}
-- For each key that is or may become a list, what chunks.lua knows of it. Most batches have none.
local lists

local built, build = {}, nil

-- In: a module's name in lib.rs. Out: what its file returns.
local function use(name)
  local module = built[name]
  if not module then
    module = build(name)
    built[name] = module
  end
  return module
end

