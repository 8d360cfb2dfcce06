-- Bans, in a key of their own. State: when the ban began and ends; how much of what the caller has
-- spent may still be refunded; since when that is counted, and until when, should a server die.
local STATE, SIZE = '<BI6I6I6I6I6', 31

local function read(slot)
  local state = states[slot]
  if state and #state == SIZE then
    local format, began, ends, pending, since, lapses = decode(STATE, state)
    if format == FORMAT and began < FUTURE and lapses < FUTURE then
      if now < lapses then return began, ends, pending, since, lapses end
      return began, ends, 0, now, 0
    end
  end
  return 0, 0, 0, now, 0
end

local function write(slot, began, ends, pending, since, lapses)
  states[slot], expiries[slot] = encode(STATE, FORMAT, began, ends, pending, since, lapses), math.max(ends, lapses)
end

-- The answer's stamp and reset under a standing ban, or under one that this check starts.
local function judge(plan, slot, stamp, room, reset)
  if plan.forced or stamp == TOO_COSTLY or stamp >= 0 and not states[slot] then return stamp, reset end

  local began, ends, pending, since, lapses = read(slot)
  ends = math.min(ends, began + plan.ban)
  if now >= ends then
    if stamp >= 0 or plan.cost <= room + pending or plan.op == 'peek' then return stamp, reset end
    ends = now + plan.ban
    write(slot, now, ends, pending, since, lapses)
  end
  return BANNED, stamp < 0 and reset > ends and reset or ends
end

-- A charge adds to the pending amount, and its settlement takes the same away.
local function add_pending(plan, slot, reset)
  local began, ends, pending, since, lapses = read(slot)
  if plan.pending > 0 or pending > 0 and plan.time >= since then
    lapses = math.max(lapses, math.min(reset, FUTURE - DAY))
    write(slot, began, ends, math.max(pending + plan.pending, 0), since, lapses)
  end
end

return { judge = judge, add_pending = add_pending }
