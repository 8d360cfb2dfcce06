-- Bans, in a key of their own.
--
-- What a caller has spent but may yet get back is `pending`, and cannot cause a ban. A charge adds to
-- it, and the charge's confirmation takes the same away. A confirmation can be lost, so time is cut
-- into spans, and what is still pending from the span before the last is dropped.
--
-- State: when the ban began and ends; the pending amount; since when charges are counted in it; and
-- when all of it is dropped. While there is no ban, its end is 0, and in the place of its start is the
-- part of the pending amount that is `older` than the current span.
local STATE, SIZE = '<BI6I6I6I6I6', 31

-- Out: the state as of now. `span_start` is that of the current span.
local function read(plan, side)
  local span, value = math.min(use('span')(plan), 390 * DAY), values[side]
  local state = { began = 0, ends = 0, pending = 0, older = 0, since = now, span = span, span_start = now - now % span }
  if not value or #value ~= SIZE then return state end
  local format, began, ends, pending, since, lapses = decode(STATE, value)
  if format ~= FORMAT or began >= FUTURE or lapses >= FUTURE then return state end

  if now < ends then state.began, state.ends = began, ends end
  if now >= lapses then return state end

  local older, stored_span_start = ends == 0 and math.min(began, pending) or 0, lapses + -lapses % span - 2 * span
  if stored_span_start >= state.span_start then
    state.span_start = stored_span_start
  else
    if older > 0 then since = math.max(since, stored_span_start) end
    pending = pending - older
    older = pending
  end
  state.pending, state.older, state.since = pending, older, since
  return state
end

local function write(side, state)
  local span_end = state.span_start + state.span
  local lapses = span_end + state.span
  local began_or_older = state.ends > 0 and state.began or math.min(state.older, MOST)
  values[side] = encode(STATE, FORMAT, began_or_older, state.ends, state.pending, state.since, lapses)
  expiries[side] = math.max(state.ends, state.pending > state.older and lapses or span_end)
end

-- In: the budget's room. Out: the end of a standing ban, or of one that this charge starts; or nothing.
local function judge(plan, side, room)
  local state = read(plan, side)
  local ends = math.min(state.ends, state.began + plan.ban)
  if now < ends then return ends end
  if plan.starts_no_ban or plan.cost <= room + state.pending then return end

  state.began, state.ends = now, now + plan.ban
  write(side, state)
  return state.ends
end

-- Counts a charge that was just made as pending.
local function add_pending(plan, side)
  local state = read(plan, side)
  state.pending = state.pending + plan.pending
  write(side, state)
end

-- In: when the charge was made that no longer is pending. plan.pending is below zero by its cost.
local function confirm(plan, side, charged_at)
  local state = read(plan, side)
  if state.pending == 0 or charged_at < state.since then return end
  state.pending = math.max(state.pending + plan.pending, 0)
  if charged_at < state.span_start then state.older = math.max(state.older + plan.pending, 0) end
  state.older = math.min(state.older, state.pending)
  write(side, state)
end

return { judge = judge, add_pending = add_pending, confirm = confirm }
