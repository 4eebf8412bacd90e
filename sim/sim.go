// Package sim plays requests through gates and a back end, in simulated time.
//
// A simulated gate drives the same admitter as a real one, with the same calls,
// so what it predicts is what runs. The back end is a model: cores that are
// shared equally, workers with a first-come queue, or batches. A run has no clock
// and no random source of its own, and takes O(log n) time for each event.
//
// The packages below this one hold the papers' experiments and the log replay.
package sim

import (
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/simulator"
	"github.com/waggle/waggle/sim/internal/trial"
)

// What is played.
type (
	// A Scenario is everything about a run but its requests: the names of Classes and
	// Tenants, the Gates and the Backend. Its Run method plays the requests.
	Scenario = simulator.Scenario
	// A Request is one piece of work, with its Arrival, its Work and its target, Within.
	Request = simulator.Request
	// A Script is what a request and its client do besides: take a lock, make a call, or retry.
	Script = simulator.Script
	// A Gate is the settings of a simulated gate. Its fields mean what those of
	// waggle.Config do, and the zero Gate finds its own level.
	Gate = simulator.Gate
	// An Order is a rule for which waiting request goes next.
	Order = order.Order
)

// The orders, as in package waggle.
const (
	ASETS      = order.ASETS
	EDF        = order.EDF
	SRPT       = order.SRPT
	LeastSlack = order.LeastSlack
	FCFS       = order.FCFS
)

// NewGate returns the settings that waggle.Config{Order: order, Level: level} stands for.
func NewGate(order Order, level int) *Gate { return &Gate{Order: order, Level: level} }

// What it is played on.
type (
	// A Backend is what does the work. It has a Kind and a Capacity.
	Backend = simulator.Backend
	// A Kind is how a back end treats more requests than it has capacity for.
	Kind = simulator.Kind
	// A Change sets a back end's capacity from some time on.
	Change = simulator.Change
	// An Autoscaler sizes a back end by how busy it is, as Kubernetes does.
	Autoscaler = simulator.Autoscaler
)

// The kinds of back end.
const (
	Sharing   = simulator.Sharing   // runs every request at once on its cores: a Go server, or PostgreSQL
	FirstCome = simulator.FirstCome // runs one on each worker, and queues the rest in order: gunicorn, or PHP-FPM
	Batching  = simulator.Batching  // runs one batch at a time: group commit, or batched inference
)

// NoKnee is the capacity of a back end that no load slows.
const NoKnee = simulator.NoKnee

// What comes of it.
type (
	// A Result tallies a run's requests: all of them, and by class, tenant and replica.
	Result = simulator.Result
	// A Tally sums up some requests. One that was not served counts as late.
	Tally = simulator.Tally
	// An Outcome is what became of one request.
	Outcome = simulator.Outcome
	// A Fate is how a request ended.
	Fate = simulator.Fate
	// Learned is what a gate found out about a class, as in waggle.ClassStats.
	Learned = simulator.Learned
	// An Estimate is a mean, and the half-width of its 95% confidence interval.
	Estimate = trial.Estimate
	// Progress is told what share of a long job is done. It may be nil.
	Progress = trial.Progress
)

// The fates.
const (
	Served   = simulator.Served   // it was answered, before its deadline if it had one
	Refused  = simulator.Refused  // there was no room, or it waited too long
	TimedOut = simulator.TimedOut // its deadline came first
)
