-- Decides one batch of checks. ratelimit-core's store/script/ writes the arguments and reads the reply.
--
-- KEYS     every key that the batch touches, each once. In this script a `key` is an index into KEYS.
-- ARGV[1]  a header and the batch's distinct plans (below); the rest of some plans (plans.lua); and, in
--          the order of the checks, the details that some operations read for themselves
-- ARGV[2]  three bytes for each check: its plan, its budget's key, and its side key or 0. The side key
--          holds the budget's ban, its holds, or the log in which format 1 kept Concurrency's places.
-- Reply    one string of doubles: the time, then each check's admission or refusal (shared.lua).
--          Some operations add an amount after that.
--
-- All times are epoch milliseconds. Numbers reach Redis only as packed bytes or through '%d', because
-- Lua's own conversion keeps 14 digits.

local encode, decode, byte, sub = struct.pack, struct.unpack, string.byte, string.sub
local names, arguments, checks = KEYS, ARGV[1], ARGV[2]

-- now, grace    from a test clock, whose keys get the grace so that real time does not expire them; or 0
-- cold_since    when the warm-up began, or 0 while that is not known
-- keys_of_logs  a byte for each key that may hold a log
-- cursor        where the unread arguments start
local now, grace, cold_since, server, in_cluster, is_light, is_probe, plan_count, rest_count, keys_of_logs, cursor =
  decode('<ddddBBBBBs', arguments)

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

-- The first byte of every stored value. Its low four bits are the version, and its high four, which
-- start little real text, tell apart the values that can share a key.
local FORMAT, BUCKET_FORMAT, BUCKET_SIZE = 0xF1, 0xE1, 45
-- The most entries that a log keeps in one string.
local CHUNK = 120
local DAY = 86400000
-- No clock steps back this far, so state from a later time is junk.
local FUTURE = now + 800 * DAY
-- Overdrafts stop here, a little above the largest `calls`, so that amounts fit in five bytes.
local MOST = 2 ^ 40 - 1

-- A plan is what many checks share: an algorithm's code, a rule's numbers and a cost. A period of 0
-- stands for the calendar month. A plan with no more to it is for a lone charge.
local plans = { false }
for index = 1, plan_count do
  local code, has_holds, period, calls, burst, cost
  code, has_holds, period, calls, burst, cost, cursor = decode('<sBdddd', arguments, cursor)
  plans[index] = {
    shortcut = code, has_holds = has_holds == 1, period = period, calls = calls, burst = burst, cost = cost,
  }
end

-- Each key's string, or false: as Redis has it, and as the checks so far have left it. Nothing is
-- written before the last check has run. The empty string deletes a key.
local stored = call('MGET', unpack(names))
local values = { unpack(stored) }
-- The new expiry of each key that needs one.
local expiries = {}
-- The reply's numbers. It starts with room for one admission, since growing a table costs more.
local reply, reply_length = { now, 0, 0, 0, 0, 0 }, 1
local last_mark, last_whole_at
-- The reasons for a refusal. They are below zero, which tells a refusal from an admission's stamp.
local EXCEEDED, BANNED, TOO_COSTLY, RESERVED = -1, -2, -3, -4

-- A long log is a list, for which MGET answers as for no key. One EXISTS usually rules lists out.
local logs, absent = { byte(keys_of_logs, 1, -1) }, nil
for index = 1, #logs do
  if not stored[logs[index]] then
    absent = absent or {}
    absent[#absent + 1] = names[logs[index]]
  end
end
local has_lists = absent and call('EXISTS', unpack(absent)) > 0
-- For each key that is or may become a list, what log/chunks.lua knows of it; and how that stores one.
local lists, write_list

-- Redis runs the script from the top for every batch, and each function that it defines on the way
-- costs allocations. So lone charges are decided before there is any.
local next_check = 1
for at = 1, (rest_count > 0 or has_lists) and 0 or #checks, 3 do
  local plan_index, key, side = byte(checks, at, at + 2)
  local plan, is_admitted = plans[plan_index], nil
  local shortcut = (side == 0 or not values[side]) and plan.shortcut
  --#shortcut
  if is_admitted == nil then break end
  next_check = at + 3
end

if next_check < #checks then
  local use
  --#include shared.lua
  --#include charge.lua
  --#include modules.lua

  if has_lists then use('chunks').find() end
  for _ = 1, rest_count do use('plans')() end

  for at = next_check, #checks, 3 do
    local plan_index, key, side = byte(checks, at, at + 2)
    local plan = plans[plan_index]
    local run = plan.run or charge
    run(plan, key, side)
  end
end

--#include write.lua

return encode('<' .. string.rep('d', reply_length), unpack(reply, 1, reply_length))
