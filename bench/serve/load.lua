-- wrk's script. It replays the paths in the file args[1], in a loop.
local requests, at = {}, 0
local threads = 0

function setup(thread)
  thread:set("id", threads)
  threads = threads + 1
end

function init(args)
  local formatted = {}
  for path in io.lines(args[1]) do
    formatted[path] = formatted[path] or wrk.format("GET", path)
    requests[#requests + 1] = formatted[path]
  end
  math.randomseed(id)
  at = math.random(#requests)
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("result %d %d %d %d %d %d\n", summary.duration, summary.requests, summary.bytes,
    latency:percentile(50), latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
