-- Concurrency. State: for each server, its id, the places that it holds, a running total of those
-- that it has taken, and the end of its lease.
-- Format 1 kept places in a log, whose key comes along as the check's second. Those count too.
local log = use('sl')
local ENTRY, ENTRY_SIZE, TOTALS = '<I6I5I6I6', 23, 2 ^ 48

-- Out: this server's entry, if it has one; and what the others hold.
local function read(state)
  local own, others = nil, { entries = '', held = 0, first_end = FUTURE, last_end = 0 }
  if not state or #state % ENTRY_SIZE ~= 1 or string.byte(state) ~= FORMAT then return own, others end
  for at = 2, #state, ENTRY_SIZE do
    local id, held, taken, ends = decode(ENTRY, state, at)
    if now < ends and ends < FUTURE then
      if held > 0 then others.first_end = math.min(others.first_end, ends) end
      if id == server then
        own = { held = held, taken = taken }
      else
        others.entries, others.held = others.entries .. sub(state, at, at + ENTRY_SIZE - 1), others.held + held
        others.last_end = math.max(others.last_end, ends)
      end
    end
  end
  return own, others
end

-- Out: the state with this server's lease renewed, and its expiry.
local function write(plan, others, held, taken)
  local ends = now + plan.period
  local state = string.char(FORMAT) .. others.entries .. encode(ENTRY, server, math.min(held, MOST), taken, ends)
  return state, math.max(ends, others.last_end)
end

-- A total that starts from the time is not mistaken for that of an entry which has lapsed.
local function first_entry()
  return { held = 0, taken = now * 128 % TOTALS }
end

local function charge(plan, state, _, at)
  local own, others = read(state)
  own = own or first_entry()
  local log_slot = checks[at + 2]
  local _, room = log.charge({ period = plan.period, calls = plan.calls, cost = 0, forced = true }, states[log_slot], log_slot)
  room = room - others.held - own.held

  -- Any holder may leave at any moment, so the end of a lease is too long a wait to announce.
  if plan.cost > room and not plan.forced then return EXCEEDED, room, math.min(others.first_end, now + 1000), 0 end
  if plan.cost == 0 then return 0, room, room < plan.calls and now + plan.period or now, own.taken end

  local taken = (own.taken + plan.cost) % TOTALS
  return now, room, now + plan.period, taken, write(plan, others, own.held + plan.cost, taken)
end

-- A server states its whole count: what it holds, and whatever it has been given since the charge
-- that it last heard of, which is at most what it has asked for.
local function report(plan, state)
  local held, asked, heard
  held, asked, heard, cursor = decode('<ddd', ARGV[1], cursor)
  local own, others = read(state)
  if own then
    held = held + math.min(asked, (own.taken - heard) % TOTALS)
  elseif held == 0 then
    return 0, 0, 0, 0
  end
  return 0, 0, 0, 0, write(plan, others, held, (own or first_entry()).taken)
end

return { charge = charge, report = report }
