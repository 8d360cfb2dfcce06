-- Concurrency. State: for each server, its id, the places that it holds, a running total of those that
-- it has taken, and the end of its lease. The period is the length of a lease.
-- Format 1 kept places in a log, which is the check's side key. Those count too.
local sliding_log = use('sl')
local ENTRY, ENTRY_SIZE, TOTALS = '<I6I5I6I6', 23, 2 ^ 48
-- Any holder may leave at any moment, so the end of a lease is too long a wait to announce.
local LONGEST_WAIT = 1000

-- `held` and `taken` are this server's, and `others` the entries of the rest. The two ends are those of
-- the first lease that holds places, and of the others' last.
local plan, room, has_entry, held, taken, others, first_end, last_end

local function open(its_plan, value, _, _, side)
  plan, room, others, first_end, last_end = its_plan, its_plan.calls, '', FUTURE, 0
  -- A total that starts from the time is not mistaken for that of an entry which has lapsed.
  has_entry, held, taken = false, 0, now * 128 % TOTALS
  if side then room = sliding_log.open(plan, values[side], now, side) end
  if not value or #value % ENTRY_SIZE ~= 1 or byte(value) ~= FORMAT then return room end

  local kept = {}
  for at = 2, #value, ENTRY_SIZE do
    local id, its_held, its_taken, ends = decode(ENTRY, value, at)
    if now < ends and ends < FUTURE then
      room = room - its_held
      if its_held > 0 and ends < first_end then first_end = ends end
      if id == server then
        has_entry, held, taken = true, its_held, its_taken
      else
        kept[#kept + 1], last_end = sub(value, at, at + ENTRY_SIZE - 1), math.max(last_end, ends)
      end
    end
  end
  others = table.concat(kept)
  return room
end

local function ready_at()
  return math.min(first_end, now + LONGEST_WAIT)
end

local function spend(cost)
  room, held, taken = room - cost, held + cost, (taken + cost) % TOTALS
  return now, taken
end

local function outlook()
  if room >= plan.calls then return now, now end
  return now + plan.period, math.min(ready_at(), now + plan.period)
end

-- Places are given back by `places`, never by a receipt.
local function refund()
  return false
end

-- Renews this server's lease.
local function pack()
  local ends = now + plan.period
  local own = encode(ENTRY, server, math.min(held, MOST), taken, ends)
  return string.char(FORMAT) .. others .. own, math.max(ends, last_end)
end

-- The operation by which a server states its whole count. Details: the places that it holds; those that
-- it has asked for and not heard about; and the running total at the last charge that it has heard of.
-- Whatever it has been given since that charge, it holds too.
local function places(its_plan, key, side)
  local stated, asked, heard
  stated, asked, heard, cursor = decode('<ddd', arguments, cursor)
  open(its_plan, values[key], now, key, side)
  if has_entry then stated = stated + math.min(asked, (taken - heard) % TOTALS) end
  room, held = room + held - stated, stated
  if has_entry or held > 0 then save(key, pack()) end
  admit(0, 0, room, outlook())
end

return {
  open = open, ready_at = ready_at, spend = spend, outlook = outlook, refund = refund, pack = pack,
  places = places,
}
