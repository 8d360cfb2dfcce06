-- Spends as many of several equal charges as fit, in one go.
-- Details: how many. Answer: one admission for all that fit, their number, and a refusal for any others.
return function(plan, key, side)
  local algorithm = plan.algorithm
  local wanted
  wanted, cursor = decode('<d', arguments, cursor)
  local held = plan.has_holds and values[side] and use('holds').held(plan, key, side) or 0
  local room = algorithm.open(plan, values[key], now, key, side)
  local fitting = math.max(math.min(wanted, floor((room - held) / plan.cost)), 0)

  local stamp, mark = 0, 0
  if fitting > 0 then
    stamp, mark = algorithm.spend(fitting * plan.cost)
    save(key, algorithm.pack())
  end
  admit(stamp, mark, room, algorithm.outlook())
  add_amount(fitting)
  if fitting < wanted then charge(plan, key, side) end
end
