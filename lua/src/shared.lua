-- What every module can name, besides the prelude's locals.
local encode, decode, sub, floor = struct.pack, struct.unpack, string.sub, math.floor

-- The first byte of every stored value. Its low four bits are the version, and its high four, which
-- start little real text, tell a bucket from anything else.
local FORMAT, BUCKET_FORMAT, BUCKET_SIZE = 0xF1, 0xE1, 45
local LOG_HEADER, LOG_HEADER_SIZE = '<BI6I6I3I5I5', 26
-- The most entries that a log keeps in one string.
local CHUNK = 120
local DAY = 86400000
-- No clock steps back this far, so state from a later time is junk.
local FUTURE = now + 800 * DAY
-- Overdrafts stop here, a little above the largest `calls`, so that amounts fit in five bytes.
local MOST = 2 ^ 40 - 1

local EXCEEDED, BANNED, TOO_COSTLY = -1, -2, -3

-- An algorithm is a module, named by its code in keys, of two functions. Neither stores anything.
--
-- charge(plan, state, slot) tries to spend plan.cost, or spends it regardless if plan.forced. Its
-- first four results are the check's answer:
--   stamp    what `refund` needs to find this charge; or, below zero, the reason for refusing it
--   room     what was left before the charge; below zero in an overdraft
--   reset    when the budget is whole again; or, for a refusal, the first time at which it fits
--   mark     a running total of charges, this one included, if `refund` needs that too
--   and, only if something was spent: the new state, its expiry, and the old state's expiry
--
-- refund(plan, state, slot) gives back plan.refund of the charge made at plan.time, with
-- plan.stamp and plan.mark:
--   the same last three, or nothing if none of that charge is left

