-- Operations that no request asks for. Each answers as an algorithm's `charge` does.

local function reset()
  return 0, 0, 0, 0, '', 0
end

-- The warm-up marker. Its stamp is the time at which this store first saw the key prefix.
local function mark(_, state)
  local format, since
  if state and #state == 7 then format, since = decode('<BI6', state) end
  if format ~= FORMAT or since > FUTURE then since = now end
  return since, 0, 0, 0, encode('<BI6', FORMAT, since), now + 400 * DAY
end

-- Writes, which a replica or a full server refuses, and runs each command that only some batches
-- need, so that a missing ACL right shows at start-up.
local function probe(_, _, slot)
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
  return reset()
end

return { reset = reset, mark = mark, probe = probe }
