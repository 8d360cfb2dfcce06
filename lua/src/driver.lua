-- Reads the plans, runs the checks in order, and writes each changed key once.

local function read_plans(bytes, at)
  local plans = {}
  while at <= #bytes do
    local op, code, has_next, shadow, period, calls, burst, cost, ban, pending, cold_debt, refund, time, stamp, mark
    op, code, has_next, shadow, period, calls, burst, cost, ban, pending, cold_debt, refund, time, stamp, mark, at =
      decode('<Bc2BBddddddddddd', bytes, at)
    local plan = {
      op = op, algorithm = use(code), ends_stack = has_next == 0, shadow = shadow == 1,
      period = period, calls = calls, burst = burst, cost = cost, ban = ban, pending = pending,
      cold_debt = cold_debt, run = false, layout = false,
    }
    if op ~= CHARGE and op ~= DOOMED and op ~= PEEK then
      plan.run, plan.forced = use('operations')[op], true
      plan.refund, plan.time, plan.stamp, plan.mark = refund, time, stamp, mark
    elseif cost > burst then
      plan.run, plan.cost = use('operations').never, 0
    else
      plan.run = plan.algorithm.charge
    end
    plans[#plans + 1] = plan
  end
  return plans
end

local function commit(plan, slot, ban_slot, reset, state, expires, expired)
  if state then store(slot, state, expires, expired) end
  if plan.pending ~= 0 then use('ban').add_pending(plan, ban_slot, reset) end
  if plan.op == RESET and ban_slot > 0 then store(ban_slot, '', 0) end
end

local function run(plans, checks)
  local reply, length = { now }, 1
  -- The charges of the current stack, held back until all of its rules have admitted.
  local held, refused = nil, false

  for at = 1, #checks, 3 do
    local plan, slot, ban_slot = plans[checks[at]], checks[at + 1], checks[at + 2]
    local ready, room, reset, stamp, mark, state, expires, expired = plan.run(plan, states[slot], slot)
    if ban_slot > 0 and not plan.forced then
      local banned
      ready, banned = use('ban').judge(plan, ban_slot, ready, room)
      -- A refusal has no charge to mark, so a negative mark can tell of a ban.
      if banned then mark = -1 end
    end
    reply[length + 1], reply[length + 2], reply[length + 3] = ready, room, reset
    reply[length + 4], reply[length + 5], length = stamp, mark, length + 5

    if plan.op == DOOMED or plan.op == PEEK or ready ~= 0 and not plan.shadow then
      refused = true
    elseif ready == 0 and not refused then
      if plan.ends_stack then
        commit(plan, slot, ban_slot, reset, state, expires, expired)
      else
        held = held or {}
        held[#held + 1] = { plan, slot, ban_slot, reset, state, expires, expired }
      end
    end
    if plan.ends_stack then
      if held and not refused then
        for index = 1, #held do commit(unpack(held[index], 1, 7)) end
      end
      held, refused = nil, false
    end
  end
  return encode('<' .. string.rep('d', length), unpack(reply))
end

local function write_back()
  -- Keeping a key's expiry saves a fifth of a check. A small batch can afford to set it anyway,
  -- which mends at once a key that has lost its own.
  local is_busy, ttls = #KEYS > 4, {}
  for slot = 1, #KEYS do
    local expires, state, writer = expiries[slot], states[slot], writers[slot]
    if expires and state == '' then
      call('DEL', KEYS[slot])
    elseif expires and is_busy and not (writer or expiry_moved[slot]) then
      call('SET', KEYS[slot], state, 'KEEPTTL')
    elseif expires then
      local ttl = ttls[expires] or whole(math.max(expires - now, 1) + grace)
      ttls[expires] = ttl
      if not (writer and writer(slot, ttl)) then call('SET', KEYS[slot], state, 'PX', ttl) end
    end
  end
end

local reply = run(read_plans(ARGV[1], plans_start), { string.byte(ARGV[2], 1, -1) })
write_back()
return reply
