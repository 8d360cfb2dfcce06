-- Operations that no request asks for. Each answers as an algorithm's `charge` does.

local function reset(_, _, _, at)
  local second_slot = checks[at + 2]
  if second_slot > 0 then states[second_slot], expiries[second_slot] = '', 0 end
  return 0, 0, 0, 0, '', 0
end

-- Writes, which a replica or a full server refuses, and runs each command that only some batches
-- need, so that a missing ACL right shows at start-up.
local function probe(_, _, slot, at)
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
  return reset(nil, nil, nil, at)
end

return { reset = reset, probe = probe }
