-- Reads or sets the warm-up marker, and renews it.
--
-- KEYS[1]  the marker
-- Reply    when this store first saw the key prefix
local MARKER, MARKER_SIZE = '<BI6', 7

local stored, format, since = redis.call('MGET', KEYS[1])[1], nil, nil
if stored and #stored == MARKER_SIZE then format, since = struct.unpack(MARKER, stored) end
-- No clock steps back this far, so a later time is junk.
if format ~= FORMAT or since > now + 800 * DAY then since = now end
redis.call('SET', KEYS[1], struct.pack(MARKER, FORMAT, since), 'PX', whole(400 * DAY))
return struct.pack('<d', since)
