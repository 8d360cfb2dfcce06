-- What a plan can ask for besides a charge. Each answers as an algorithm's `charge` does.
function define.operations()
  local operations = {}

  -- Gives back plan.refund, then spends plan.cost whether it fits or not.
  operations[SETTLE] = function(plan, state, slot)
    if plan.refund > 0 then
      local refunded, expires, expired = plan.algorithm.refund(plan, state, slot)
      if refunded then store(slot, refunded, expires, expired) end
    end
    if plan.cost == 0 then return 0, 0, 0, 0, 0 end
    return plan.algorithm.charge(plan, states[slot], slot)
  end

  -- Spends as many of plan.times charges as fit, in one go. The room that it found tells how many.
  operations[FILL] = function(plan, state, slot)
    local each = plan.cost
    plan.cost = 0
    local _, room = plan.algorithm.charge(plan, state, slot)
    plan.cost = each * math.max(math.min(plan.times, floor(room / each)), 0)
    local ready, _, reset, stamp, mark, spent, expires, expired = plan.algorithm.charge(plan, state, slot)
    plan.cost = each
    return ready, room, reset, stamp, mark, spent, expires, expired
  end

  operations[RESET] = function()
    return 0, 0, 0, 0, 0, '', 0
  end

  -- The warm-up marker. Its stamp is the time at which this store first saw the key prefix.
  operations[MARK] = function(_, state)
    local format, since
    if state and #state == 7 then format, since = decode('<BI6', state) end
    if format ~= FORMAT or since > FUTURE then since = now end
    return 0, 0, 0, since, 0, encode('<BI6', FORMAT, since), now + 400 * DAY
  end

  -- Writes, which a replica or a full server refuses, and runs each command that only some batches
  -- need, so that a missing ACL right shows at start-up.
  operations[PROBE] = function(_, _, slot)
    local key = KEYS[slot]
    call('SET', key, '', 'PX', '1000')
    call('SETRANGE', key, '0', ' ')
    call('EXISTS', key)
    call('DEL', key)
    call('LPUSH', key, '')
    call('PEXPIRE', key, '1000')
    call('LSET', key, '0', '')
    call('LTRIM', key, '0', '0')
    call('LINDEX', key, '0')
    call('LLEN', key)
    return 0, 0, 0, 0, 0, '', 0
  end

  -- A cost above the whole budget never fits, which `ready` tells by being negative.
  function operations.never(plan, state, slot)
    local _, room, reset = plan.algorithm.charge(plan, state, slot)
    return -1, room, reset, 0, 0
  end

  return operations
end
