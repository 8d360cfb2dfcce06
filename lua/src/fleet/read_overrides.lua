-- Gives a server the buckets that differ from its copy, a piece at a time, and renews the keys.
--
-- ARGV[3]  the bucket to start from
-- ARGV[4]  the version of each bucket in the server's copy
-- Reply    the list's version, and the bucket that the next piece starts from; then for each bucket that differs,
--          its number, its version and its entries
local bucket, known = struct.unpack('<d', ARGV[3]), ARGV[4]
local exists, index, version = read_index()
if not exists then
  redis.call('DEL', STAMP)
elseif bucket == 0 then
  renew(version)
end

-- The first piece is the head, which is known last.
local pieces, size = { '' }, 0
while bucket < BUCKETS and size < PIECE_SIZE do
  local offset = bucket * WIDTH
  local current = struct.unpack('<I6', index, VERSIONS + offset)
  if current ~= struct.unpack('<I6', known, 1 + offset) then
    local entries = exists and read_bucket(bucket) or ''
    pieces[#pieces + 1] = struct.pack('<ddI4', bucket, current, #entries)
    pieces[#pieces + 1], size = entries, size + #entries
  end
  bucket = bucket + 1
end
pieces[1] = struct.pack('<dd', version, bucket)
return table.concat(pieces)
