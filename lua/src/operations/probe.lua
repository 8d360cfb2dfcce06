-- Finds out at start-up what would otherwise go wrong on some later request.

-- Where `struct` or numbers have only 32 bits, times are cut short and every rule is unlimited.
local function holds_48_bits()
  local number, bytes = 2 ^ 48 - 2, '\254\255\255\255\255\255'
  return encode('<I6', number) == bytes and decode('<I6', bytes) == number
    and number % 1000 == 654 and string.format('%d', number) == '281474976710654'
end

-- Checks the arithmetic. Then writes, which a replica or a full server refuses, and runs each command
-- that only some batches need, so that a missing ACL right shows.
return function(_, key)
  local has_run, is_right = pcall(holds_48_bits)
  if not (has_run and is_right) then
    error("ratelimit: this server's Lua cannot hold the 48-bit integers that limits are counted in", 0)
  end

  local name = names[key]
  call('SET', name, '', 'PX', '1000')
  call('SETRANGE', name, '0', ' ')
  call('EXISTS', name)
  call('DEL', name)
  call('LPUSH', name, '')
  call('PEXPIRE', name, '1000')
  call('LSET', name, '0', '')
  call('LTRIM', name, '0', '0')
  call('LINDEX', name, '0')
  call('LLEN', name)
  values[key], expiries[key] = '', now
  admit(0, 0, 0, now, now)
end
