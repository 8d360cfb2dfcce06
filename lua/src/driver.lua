-- Reads the plans, runs the checks in order, and writes each changed key once.

local function read_plans(bytes, at)
  local plans = {}
  while at <= #bytes do
    local op, code, shadow, times, period, calls, burst, cost, ban, pending, cold_debt, refund, time, stamp, mark
    op, code, shadow, times, period, calls, burst, cost, ban, pending, cold_debt, refund, time, stamp, mark, at =
      decode('<Bc2BBddddddddddd', bytes, at)
    local algorithm = use(code == 'hy' and burst == calls and cold_debt == 0 and 'sl' or code)
    -- Each kind of plan has at most sixteen fields, beyond which a table doubles in size.
    local plan
    if op == CHARGE or op == DOOMED or op == PEEK then
      plan = {
        op = op, algorithm = algorithm, run = algorithm.charge, shadow = shadow == 1,
        is_dry = op == DOOMED or op == PEEK,
        period = period, calls = calls, burst = burst, cost = cost, cold_debt = cold_debt, pending = pending, ban = ban,
      }
      if cost > burst then plan.run, plan.cost = use('operations').never, 0 end
    else
      plan = {
        op = op, algorithm = algorithm, run = use('operations')[op], forced = true, times = times,
        period = period, calls = calls, burst = burst, cost = cost, cold_debt = cold_debt, pending = pending,
        refund = refund, time = time, stamp = stamp, mark = mark,
      }
    end
    plans[#plans + 1] = plan
  end
  return plans
end

local function commit(plan, slot, ban_slot, reset, state, expires, expired)
  if state then store(slot, state, expires, expired) end
  if ban_slot == 0 then return end
  if plan.pending ~= 0 then use('ban').add_pending(plan, ban_slot, reset) end
  if plan.op == RESET then store(ban_slot, '', 0) end
end

-- Each check's four bytes are replaced by its answer, which saves growing a second table:
--   admitted  stamp, room, reset, mark
--   refused   one of these reasons, room, the end of the wait (or reset, if none helps), 0
local EXCEEDED, BANNED, TOO_COSTLY = -1, -2, -3

local function run(plans, checks)
  -- The charges of the current stack, held back until all of its rules have admitted.
  local held, held_length, refused = {}, 0, false

  for at = 1, #checks, 4 do
    local plan, slot, ban_slot, ends_stack = plans[checks[at]], checks[at + 1], checks[at + 2], checks[at + 3] == 0
    local ready, room, reset, stamp, mark, state, expires, expired = plan.run(plan, states[slot], slot)
    local banned = false
    if ban_slot > 0 and not plan.forced then ready, banned = use('ban').judge(plan, ban_slot, ready, room) end

    if ready < 0 then
      stamp, mark = TOO_COSTLY, 0
    elseif ready > 0 then
      stamp, reset, mark = banned and BANNED or EXCEEDED, ready, 0
    end
    checks[at], checks[at + 1], checks[at + 2], checks[at + 3] = stamp, room, reset, mark

    if plan.is_dry or ready ~= 0 and not plan.shadow then
      refused = true
    elseif ready == 0 and not refused and ends_stack then
      commit(plan, slot, ban_slot, reset, state, expires, expired)
    elseif ready == 0 then
      local n = held_length
      held[n + 1], held[n + 2], held[n + 3], held[n + 4] = plan, slot, ban_slot, reset
      held[n + 5], held[n + 6], held[n + 7], held_length = state or false, expires or false, expired or false, n + 7
    end
    if ends_stack then
      for first = 1, refused and 0 or held_length, 7 do commit(unpack(held, first, first + 6)) end
      held_length, refused = 0, false
    end
  end
  checks[#checks + 1] = now
  return encode('<' .. string.rep('d', #checks), unpack(checks))
end

local function write_back()
  local keys, ttls = KEYS, {}
  for slot = 1, #keys do
    local state, old, expires = states[slot], stored[slot], expiries[slot]
    if expires and state == '' then
      call('DEL', keys[slot])
    elseif expires then
      local ttl = ttls[expires] or whole(math.max(expires - now, 1) + grace)
      ttls[expires] = ttl
      if not (writers[slot] and writers[slot](ttl)) then call('SET', keys[slot], state, 'PX', ttl) end
    elseif state ~= old then
      -- SETRANGE is the cheapest write, but it cannot shorten a string, and it reserves twice the length.
      if #state == #old or #state > #old and #state < 128 then
        call('SETRANGE', keys[slot], '0', state)
      else
        call('SET', keys[slot], state, 'KEEPTTL')
      end
    end
  end
end

local reply = run(read_plans(ARGV[1], plans_start), { string.byte(ARGV[2], 1, -1) })
write_back()
return reply
