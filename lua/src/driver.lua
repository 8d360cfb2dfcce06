
-- Reads the plans, runs the checks in order, and writes each changed key once.

local plans = {}
for index = 1, plan_count do
  local op, code, is_stacked, shadow, times, period, calls, burst, cost, cold_debt, ban, pending, first, anchor, zone
  op, code, is_stacked, shadow, times, period, calls, burst, cost, cold_debt, ban, pending, first, anchor, zone, cursor =
    struct.unpack('<ssBBBdddddddddd', ARGV[1], cursor)
  local algorithm = use(code == 'hy' and burst == calls and cold_debt == 0 and 'sl' or code)
  local plan = {
    run = algorithm.charge, algorithm = algorithm,
    period = period, calls = calls, burst = burst, cost = cost, cold_debt = cold_debt,
  }
  if code == 'fw' then plan.anchor, plan.zone = first == 0 and anchor, zone end
  if op ~= 'charge' or cost > burst then use('operations')(plan, op, times) end
  if is_stacked == 1 or ban > 0 then use('stack')(plan, op, shadow == 1, ban, pending) end
  plans[index] = plan
end

for at = 1, #checks, 4 do
  local plan, slot = plans[checks[at]], checks[at + 1]
  local stamp, room, reset, mark, state, expires, expired = plan.run(plan, states[slot], slot, at)
  checks[at], checks[at + 1], checks[at + 2], checks[at + 3] = stamp, room, reset, mark
  if state then
    states[slot] = state
    -- Leaving an expiry as it is saves a quarter of a check. Light traffic can afford to set it
    -- anyway, which mends at once a key that has lost its own.
    if expires ~= expired or is_light == 1 then expiries[slot] = expires end
  end
end

local keys, ttls = KEYS, nil
for slot = 1, #keys do
  local state, old, expires = states[slot], stored[slot], expiries[slot]
  if expires and state == '' then
    call('DEL', keys[slot])
  elseif expires then
    ttls = ttls or {}
    local ttl = ttls[expires] or string.format('%.0f', math.max(expires - now, 1) + grace)
    ttls[expires] = ttl
    if not (writers and writers[slot] and writers[slot](ttl)) then call('SET', keys[slot], state, 'PX', ttl) end
  elseif state ~= old then
    -- SETRANGE is the cheapest write, but it cannot shorten a string, and it reserves twice the length.
    local length, old_length = #state, #old
    if length == old_length or length > old_length and length < 128 then
      call('SETRANGE', keys[slot], '0', state)
    else
      call('SET', keys[slot], state, 'KEEPTTL')
    end
  end
end

return struct.pack('<d' .. string.rep('d', #checks), now, unpack(checks))
