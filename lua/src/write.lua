-- Writes each changed key, once.

-- Most of a batch's keys expire together, so the last time to live is kept as text.
local ttl, ttl_ends
for key = 1, #names do
  local value, old, expires = values[key], stored[key], expiries[key]
  if expires then
    if expires ~= ttl_ends then
      ttl, ttl_ends = string.format('%d', (expires > now and expires - now or 1) + grace), expires
    end
    if value == '' then
      call('DEL', names[key])
    elseif lists and lists[key] then
      write_list(key, ttl)
    else
      call('SET', names[key], value, 'PX', ttl)
    end
  elseif lists and lists[key] then
    write_list(key)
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
