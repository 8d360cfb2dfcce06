-- Deletes a budget and what is kept beside it. Details: the key of its holds, or 0.
return function(plan, key, side)
  local holds_key
  holds_key, cursor = decode('<d', arguments, cursor)
  for _, deleted in ipairs({ key, side, holds_key }) do
    if deleted > 0 then values[deleted], expiries[deleted] = '', now end
  end
  if lists then lists[key], lists[side] = nil, nil end
  admit(0, 0, plan.burst, now, now)
end
