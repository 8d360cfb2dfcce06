-- `muldiv` where a * b is too large for a double. It takes `a` apart, eleven bits at a time.
return function(a, b, c)
  local digit, rest = a % 2048, b % c
  local quotient, remainder = muldiv((a - digit) / 2048, rest, c)
  local sum = remainder * 2048 + digit * rest
  remainder = sum % c
  return a * ((b - rest) / c) + quotient * 2048 + (sum - remainder) / c, remainder
end
