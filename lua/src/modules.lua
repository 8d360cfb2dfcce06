-- Every other file is a module. As branches of one function, they cost nothing until a batch uses them.
local function build(module)
  local floor = math.floor
  if module == 'sl' then
    --#include algorithms/sliding_log.lua
  elseif module == 'fw' then
    --#include algorithms/fixed_window.lua
  elseif module == 'tb' then
    --#include algorithms/token_bucket.lua
  elseif module == 'hy' then
    --#include algorithms/hybrid.lua
  elseif module == 'sw' then
    --#include algorithms/sliding_window.lua
  elseif module == 'cc' then
    --#include algorithms/concurrency.lua
  elseif module == 'log_entries' then
    --#include log/entries.lua
  elseif module == 'chunks' then
    --#include log/chunks.lua
  elseif module == 'log_refunds' then
    --#include log/refunds.lua
  elseif module == 'late_refunds' then
    --#include log/late_refunds.lua
  elseif module == 'plans' then
    --#include plans.lua
  elseif module == 'refusals' then
    --#include refusals.lua
  elseif module == 'settle' then
    --#include operations/settle.lua
  elseif module == 'charge_many' then
    --#include operations/charge_many.lua
  elseif module == 'reserve' then
    --#include operations/reserve.lua
  elseif module == 'report' then
    --#include operations/report.lua
  elseif module == 'write_back' then
    --#include operations/write_back.lua
  elseif module == 'reset' then
    --#include operations/reset.lua
  elseif module == 'probe' then
    --#include operations/probe.lua
  elseif module == 'stack' then
    --#include stack.lua
  elseif module == 'ban' then
    --#include ban.lua
  elseif module == 'holds' then
    --#include holds.lua
  elseif module == 'late_use' then
    --#include late_use.lua
  elseif module == 'span' then
    --#include span.lua
  elseif module == 'calendar' then
    --#include calendar.lua
  elseif module == 'long_muldiv' then
    --#include long_muldiv.lua
  end
end

local built = {}

-- In: a module's name. Out: what its file returns.
function use(name)
  local module = built[name]
  if not module then
    module = build(name)
    built[name] = module
  end
  return module
end
