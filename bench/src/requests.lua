-- For wrk: cycles through the requests in a file, and prints its figures on one line.
local requests, at = {}, 0

function init(arguments)
  for headers in io.lines(arguments[1]) do
    requests[#requests + 1] = 'GET / HTTP/1.1\r\nHost: localhost\r\n' .. headers:gsub('\t', '\r\n') .. '\r\n\r\n'
  end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local errors = summary.errors
  print(table.concat({
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
  }, ' '))
end
