-- Decides one batch of checks.
--
-- KEYS     every key that the batch touches, each once; a key's index here is its "slot"
-- ARGV[1]  a header (below), then the batch's distinct plans (see driver.lua)
-- ARGV[2]  four bytes for each check: its plan, the slots of its state and of its ban, and whether
--          its stack goes on
-- Reply    one string of doubles: four for each check (see driver.lua), then the time
--
-- All times are epoch milliseconds. Numbers reach Redis only as packed bytes or through
-- `whole`, because Lua's own conversion keeps 14 digits.

local call, encode, decode = redis.call, struct.pack, struct.unpack
local sub, floor = string.sub, math.floor

-- The first byte of every stored value. Its low four bits are the version, and its high four, which
-- start little real text, tell a bucket from anything else.
local FORMAT, BUCKET_FORMAT, BUCKET_SIZE = 0xF1, 0xE1, 45
local DAY = 86400000

-- What a plan asks for. DOOMED judges part of a stack that is already refused, and FILL is many
-- equal charges of one key.
local CHARGE, DOOMED, PEEK, SETTLE, RESET, MARK, PROBE, FILL = 1, 2, 3, 4, 5, 6, 7, 8

-- A test clock sends `now`, and a `grace` so that real time does not expire its keys.
-- `cold_since` is when the warm-up began, or 0 while that is not known.
local now, grace, cold_since, in_cluster, plans_start = decode('<dddB', ARGV[1])

-- When an ACL forbids a command, not every server says which. A probe does.
if string.byte(ARGV[1], plans_start) == PROBE then
  call = function(command, ...)
    local reply = redis.pcall(command, ...)
    if type(reply) == 'table' and reply.err then error(command .. ': ' .. reply.err, 0) end
    return reply
  end
end

if now == 0 then
  local time = call('TIME')
  now = time[1] * 1000 + floor(time[2] / 1000)
end

-- No clock steps back this far, so state from a later time is junk.
local FUTURE = now + 800 * DAY
-- Overdrafts stop here, a little above the largest `calls`, so that amounts fit in five bytes.
local MOST = 2 ^ 40 - 1

-- Each slot's string, or false: as Redis has it, and as it is now.
local stored = call('MGET', unpack(KEYS))
local states = { unpack(stored) }
-- For the few slots that need it: a new expiry, and a writer of its own.
local expiries, writers = {}, {}

-- Leaving an expiry as it is saves a quarter of a check. A small batch can afford to set it anyway,
-- which mends at once a key that has lost its own.
local is_small = #KEYS <= 4

local function store(slot, state, expires, expired)
  states[slot] = state
  if expires ~= expired or is_small or writers[slot] then expiries[slot] = expires end
end

local function whole(number)
  return string.format('%.0f', number)
end

-- floor(a * b / c) and its remainder, exact although a * b passes 2^53. Needs c <= 2^40.
local function muldiv(a, b, c)
  local product = a * b
  if product < 2 ^ 52 then
    local remainder = product % c
    return (product - remainder) / c, remainder
  end
  local digit, rest = a % 2048, b % c
  local quotient, remainder = muldiv((a - digit) / 2048, rest, c)
  local sum = remainder * 2048 + digit * rest
  remainder = sum % c
  return a * ((b - rest) / c) + quotient * 2048 + (sum - remainder) / c, remainder
end

-- The script runs from the top for every batch, so a module is built only when a batch uses it.
local define, built = {}, {}

local function use(name)
  built[name] = built[name] or define[name]()
  return built[name]
end

-- An algorithm is a module, named by its code in keys, of two functions. Neither stores anything,
-- which is what lets a stack be all or nothing.
--
-- charge(plan, state, slot) tries to spend plan.cost, or spends it regardless if plan.forced:
--   ready    0 if it fits, else the first time at which it will
--   room     what was left before the charge; below zero in an overdraft
--   reset    when the budget is whole again
--   stamp    what `refund` needs to find this charge
--   mark     a running total of charges, this one included, if `refund` needs that too
--   and, only if something was spent: the new state, its expiry, and the old state's expiry
--
-- refund(plan, state, slot) gives back plan.refund of the charge made at plan.time, with
-- plan.stamp and plan.mark:
--   the same last three, or nothing if none of that charge is left
