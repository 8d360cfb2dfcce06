-- The functions that every module can name, and that the shortcut can write out.

-- Answers a check. In: the receipt (stamp and mark); what was left before; and the algorithm's outlook.
-- Each number in the reply costs a thirtieth of a check, so `mark` and `whole_at` are left out if the
-- last admission had the same. A half on the stamp says that they follow.
local function admit(stamp, mark, room, whole_at, more_at)
  local is_brief = whole_at == last_whole_at and mark == last_mark
  reply[reply_length + 1] = is_brief and stamp or stamp + 0.5
  reply[reply_length + 2] = room
  reply_length = reply_length + 3
  reply[reply_length] = more_at
  if not is_brief then
    reply[reply_length + 1] = mark
    reply_length = reply_length + 2
    reply[reply_length] = whole_at
    last_mark, last_whole_at = mark, whole_at
  end
end

-- Answers a check. In: one of the reasons in main.lua; what was left; and when the wait ends.
local function refuse(reason, room, wait_end)
  reply[reply_length + 1] = reason
  reply[reply_length + 2] = room
  reply_length = reply_length + 3
  reply[reply_length] = wait_end
end

-- Adds a number to the answer that was just given.
local function add_amount(amount)
  reply_length = reply_length + 1
  reply[reply_length] = amount
end

-- Stores a budget. In: its key, and what its algorithm's `pack` gave.
-- Leaving an expiry as it is saves a quarter of a check. Light traffic can afford to set it anyway,
-- which mends at once a key that has lost its own.
local function save(key, value, expires, old_expiry)
  values[key] = value
  if expires ~= old_expiry or is_light == 1 then expiries[key] = expires end
end

-- In: three whole numbers, with c at most 2^40. Out: floor(a * b / c) and its remainder, exactly.
local function muldiv(a, b, c)
  local product = a * b
  local remainder = product % c
  local quotient = (product - remainder) / c
  if product >= 2 ^ 52 then quotient, remainder = use('long_muldiv')(a, b, c) end
  return quotient, remainder
end
