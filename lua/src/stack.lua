-- Makes the charges of a stack all or nothing. Each spends as it goes, and if any was refused, the
-- last takes back what they stored.

-- Three items for each change: the key, and its value and new expiry before.
local undo, undo_length, is_refused = {}, 0, false

local function remember(key, value, expiry)
  undo[undo_length + 1], undo[undo_length + 2], undo[undo_length + 3] = key, value, expiry or false
  undo_length = undo_length + 3
end

-- Runs one check of a stack. What a refused check changes stands: a ban, or a note that it waits.
local function run(plan, key, side)
  -- The charge for a lapsed hold stands too, so it is made before anything is remembered.
  if plan.has_holds and values[side] then use('holds').held(plan, key, side) end

  local value, expiry, side_value, side_expiry = values[key], expiries[key], values[side], expiries[side]
  if not plan.run_alone(plan, key, side) then
    is_refused = is_refused or not plan.is_shadow
  elseif is_refused or not plan.is_last then
    remember(key, value, expiry)
    if values[side] ~= side_value then remember(side, side_value, side_expiry) end
  end

  if plan.is_last then
    for at = is_refused and undo_length or 0, 3, -3 do
      local changed = undo[at - 2]
      values[changed], expiries[changed] = undo[at - 1], undo[at]
    end
    undo_length, is_refused = 0, false
  end
end

-- In: a plan whose checks are part of a stack, and whether they end it.
return function(plan, is_last)
  plan.run, plan.run_alone, plan.is_last = run, plan.run or charge, is_last
end
