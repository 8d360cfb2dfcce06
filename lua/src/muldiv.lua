-- In: three whole numbers, with c at most 2^40.
-- Out: floor(a * b / c) and its remainder, exact although a * b passes 2^53.
local function muldiv(a, b, c)
  local product = a * b
  if product < 2 ^ 52 then
    local remainder = product % c
    return (product - remainder) / c, remainder
  end
  local digit, rest = a % 2048, b % c
  local quotient, remainder = muldiv((a - digit) / 2048, rest, c)
  local sum = remainder * 2048 + digit * rest
  remainder = sum % c
  return a * ((b - rest) / c) + quotient * 2048 + (sum - remainder) / c, remainder
end

return muldiv
