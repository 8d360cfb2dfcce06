-- Gives back part of a charge, then spends more whether it fits or not.
-- Details: the refund; whether that is the whole charge; the extra; and the charge's time and receipt.
return function(plan, key, side)
  local algorithm = plan.algorithm
  local refund, is_all, extra, charged_at, stamp, mark
  refund, is_all, extra, charged_at, stamp, mark, cursor = decode('<dddddd', arguments, cursor)
  if plan.has_holds and values[side] then use('holds').held(plan, key, side) end

  local room = algorithm.open(plan, values[key], now, key)
  local room_after_refund = refund > 0 and algorithm.refund(refund, stamp, mark, is_all == 1)
  if room_after_refund then
    save(key, algorithm.pack())
    room = extra > 0 and algorithm.open(plan, values[key], now, key) or room_after_refund
  end

  stamp, mark = 0, 0
  if extra > 0 then
    stamp, mark = algorithm.spend(extra)
    save(key, algorithm.pack())
  end
  local whole_at, more_at = algorithm.outlook()
  admit(stamp, mark, room, whole_at, more_at)

  if extra > room and plan.has_holds and values[side] then use('holds').outlast(plan, side, whole_at) end
  if plan.pending then use('ban').confirm(plan, side, charged_at) end
end
