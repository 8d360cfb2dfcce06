
-- Reads the plans, runs the checks in order, and writes each changed key once.

-- A plan is what many checks share: an operation, a rule's numbers and a cost. A period of 0 stands
-- for the calendar month.
local plans = { false }
for index = 1, plan_count do
  local code, has_holds, is_plain, period, calls, burst, cost
  code, has_holds, is_plain, period, calls, burst, cost, cursor = decode('<sBBdddd', ARGV[1], cursor)
  plans[index] = {
    run = charge, algorithm = use(code), has_holds = has_holds == 1,
    period = period, calls = calls, burst = burst, cost = cost,
  }
  if is_plain == 0 then use('plans').read_rest(plans[index]) end
end

local checks, byte = ARGV[2], string.byte
for at = 1, #checks, 3 do
  local plan_index, key, side = byte(checks, at, at + 2)
  local plan = plans[plan_index]
  plan.run(plan, key, side)
end

-- Most of a batch's keys expire together, so the last time to live is kept as text.
local names, ttl, ttl_ends = KEYS, nil, nil
for key = 1, #names do
  local value, old, expires = values[key], stored[key], expiries[key]
  if expires and expires ~= ttl_ends then
    ttl, ttl_ends = string.format('%d', (expires > now and expires - now or 1) + grace), expires
  end

  if value == '' and expires then
    call('DEL', names[key])
  elseif lists and lists[key] then
    use('chunks').write(key, expires and ttl)
  elseif expires then
    call('SET', names[key], value, 'PX', ttl)
  elseif value ~= old then
    -- SETRANGE is the cheapest write, but it cannot shorten a string, and it reserves twice the length.
    local length, old_length = #value, #old
    if length == old_length or length > old_length and length < 128 then
      call('SETRANGE', names[key], '0', value)
    else
      call('SET', names[key], value, 'KEEPTTL')
    end
  end
end

return encode('<' .. string.rep('d', reply_length), unpack(reply, 1, reply_length))
