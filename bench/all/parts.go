package main

import (
	"slices"
	"strconv"
	"strings"
)

// A part is one section of docs/benchmarks.md. Its steps run at the top of the repository.
type part struct {
	name  string
	steps []step
}

var parts = []part{
	{"demo", []step{{strings.Fields("run ./cmd/waggle demo --runs 10"), verbatim}}},
	{"scheduler", []step{program("./scheduler"), benchmark(". ./internal/sched -bench Yield|Poll")}},
	{"proxy-bursts", []step{program("./proxy -rounds 2 -cycles 2 bursts")}},
	{"proxy-upstreams", []step{
		program("./proxy -rounds 6 -cycles 2 -seed 61 unequal"), program("./proxy -seed 61 broken"),
		{strings.Fields("test ./cmd/waggle -run NoRequestFails -count 10 -v"), verbatim},
	}},
	{"apps", slices.Concat(application("redmine"), application("wordpress"), application("gitea"))},
	{"sql-bursts", append(seeds(3, program("./sql -row burst")), program("./sql -row half -time 4s"))},
	{"service", []step{program("./service -row bursts"), program("./service -row partner")}},
	{"overload", []step{program("./overload -calm 5s -length 30s -seed 11")}},
	{"core", []step{program(". -rows ^(stream|send|call|lone|counters|children|blocking|tables|realistic|waiting|gate) -plot ../docs/img/cohorts.svg")}},
	{"sizes", []step{program(". -rows ^(kinds|values|stages|labels|procs) -repeats 3")}},
	{"ingest", []step{program("./ingest -seed 21")}},
	{"commits", []step{benchmark("./cmd/waggle/internal/shop -bench Commit -benchtime 8192x -count 3")}},
	{"workers", []step{{strings.Fields("test ./stage -run FlowThatFails -seeds 30 -v"), verbatim}, program("./bees")}},
	{"watched", []step{program(". -rows ^watched"), benchmark("./dashboard -bench Report"), program("./proxy record")}},
	{"http", []step{program(". -rows ^http -repeats 3")}},
	{"routers", []step{program(". -rows ^router")}},
	{"grpc", []step{program("./proxy -rounds 12 grpc")}},
	{"sql-cost", []step{program("./sql -row cost")}},
	{"proxy-cost", []step{program("./proxy -rounds 5 cost")}},
	{"caddy", []step{
		program("./proxy -rounds 4 -cycles 2 -seed 61 caddy-bursts"),
		program("./proxy -rounds 6 caddy-cost"), program("./proxy -rounds 6 -hashes 5000 caddy-cost"),
	}},
	{"serve", []step{program("./serve -seconds 1 -plot ../docs/img/serve.svg")}},
	{"cluster", []step{program("./nats -rounds 11 -length 150ms cost"), program("./nats scale"), program("./nats faults")}},
	{"simulator", []step{
		{strings.Fields("test ./sim -run ClosedForms|RealGate -v"), verbatim},
		benchmark("-C bench -bench AgainstRealTime"), benchmark("-C bench -bench Sim$ -count 3"),
	}},
	{"commands", []step{program("./commands"), benchmark("./cmd/waggle/internal/accesslog -bench Read")}},
	{"soak", []step{soak("proxy"), soak("-load 1.5 proxy"), soak("-seed 31 stages")}},
}

func program(line string) step { return step{args: strings.Fields("run -C bench " + line)} }

func benchmark(line string) step {
	return step{strings.Fields("test " + line + " -run ^$"), benchmarkTable}
}

func soak(what string) step {
	return step{strings.Fields("run ./cmd/waggle/internal/soak " + what), verbatim}
}

// application tunes HAProxy on one seed, and then compares the sides on another.
func application(name string) []step {
	command := "./apps --app " + name
	return []step{
		program(command + " --tune --duration 10s --seeds 201"),
		program(command + " --seeds 301 --loads bursts,0.3,0.8"),
		program(command + " --verdict --duration 2m --seeds 411 --loads bursts,0.3"),
	}
}

// seeds returns a step once for each seed from 1 to n.
func seeds(n int, s step) (all []step) {
	for i := range n {
		all = append(all, step{slices.Concat(s.args, []string{"--seed", strconv.Itoa(i + 1)}), s.format})
	}
	return all
}
