-- What every module can name, besides the locals of prelude.lua, answers.lua and charge.lua.
local sub, floor = string.sub, math.floor

-- The first byte of every stored value. Its low four bits are the version, and its high four, which
-- start little real text, tell apart the values that can share a key.
local FORMAT, BUCKET_FORMAT, BUCKET_SIZE = 0xF1, 0xE1, 45
-- The most entries that a log keeps in one string.
local CHUNK = 120
local DAY = 86400000
-- No clock steps back this far, so state from a later time is junk.
local FUTURE = now + 800 * DAY
-- Overdrafts stop here, a little above the largest `calls`, so that amounts fit in five bytes.
local MOST = 2 ^ 40 - 1

