-- The reply, as a list of numbers. Each check adds one admission or refusal, and some operations add
-- an amount after it. The list starts with room for one admission, since growing it costs more.
local reply, reply_length = { now, 0, 0, 0, 0, 0 }, 1

-- The reasons for a refusal. They are below zero, which tells a refusal from an admission's stamp.
local EXCEEDED, BANNED, TOO_COSTLY, RESERVED = -1, -2, -3, -4

-- In: the receipt (stamp and mark); what was left before the charge; and the algorithm's outlook.
local function admit(stamp, mark, room, whole_at, more_at)
  local list, at = reply, reply_length
  list[at + 1] = stamp
  list[at + 2] = mark
  list[at + 3] = room
  list[at + 4] = whole_at
  list[at + 5] = more_at
  reply_length = at + 5
end

