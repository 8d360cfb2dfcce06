-- Reads strings, which the server then makes sense of.
--
-- KEYS     the strings
-- Reply    the time, and as many of the values as fit in one piece, in order. One that is absent is empty.
local pieces, size = { struct.pack('<d', now) }, 0
for _, key in ipairs(KEYS) do
  local value = redis.call('MGET', key)[1] or ''
  pieces[#pieces + 1] = struct.pack('<I4', #value)
  pieces[#pieces + 1], size = value, size + #value
  if size >= PIECE_SIZE then break end
end
return table.concat(pieces)
