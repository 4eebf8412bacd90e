package simulator

import (
	"fmt"
	"math"
	"time"
)

// A Kind is how a back end treats more requests than it has capacity for.
type Kind uint8

const (
	// Sharing runs every request at once on its cores, so that all slow down
	// together: a Go server, or PostgreSQL.
	Sharing Kind = iota
	// FirstCome runs one request on each worker, and queues the rest in order:
	// gunicorn, or PHP-FPM.
	FirstCome
	// Batching runs one batch at a time, of as many waiting requests as fit. They
	// all end after the Overhead and the sum of their Work, so a crowd raises both
	// latency and throughput: group commit, or batched inference.
	Batching
)

// NoKnee is the capacity of a back end that no load slows.
const NoKnee = math.MaxInt32

// A Backend is what does the work.
type Backend struct {
	Kind     Kind
	Capacity int      // cores, workers, or the size of a full batch; at least 1
	Changes  []Change // in order of time
	// Cores is how many cores first-come workers share. It follows Capacity in
	// proportion when that changes. Zero gives each worker its own.
	Cores float64
	// Overhead is what a batch takes besides its requests' Work.
	Overhead   time.Duration
	Autoscaler Autoscaler
	// Favours lets requests of at most this much Work take a sharing back end's
	// cores from the rest, much as Linux runs a process that wakes ahead of busy ones.
	Favours time.Duration
	// Cancels stops a request at its deadline. Otherwise one that has passed
	// its gate runs to the end, and keeps its slot, though nobody wants the answer.
	Cancels bool
	// Room is how many requests it holds before it refuses those that come
	// through no gate. Zero is no bound.
	Room int
}

// A Change sets a back end's capacity from some time on. A worker that is taken
// away finishes its request first.
type Change struct {
	At       time.Duration
	Capacity int // zero starts nothing more, and freezes shared cores
	// Paused stops even the requests that have begun, until the next Change, as a
	// collector or a migrating machine does.
	Paused bool
	// Level and Limit, if set, are given to every gate at the same instant, as
	// by an operator who sees all. A gate's limit never passes its first.
	Level, Limit int
}

// An Autoscaler sizes a back end by how busy it is, as Kubernetes does. At the
// end of each period it asks for the capacity that would have been used to
// Target, and gets it one period later.
type Autoscaler struct {
	Every    time.Duration // zero for no autoscaling
	Target   float64       // a share of the capacity, above 0
	Min, Max int           // at least 1
}

// String describes the back end, as "8 shared cores" or "8 workers on 2 cores".
func (b Backend) String() string {
	switch {
	case b.Kind == Batching:
		return fmt.Sprint("batches of ", b.Capacity)
	case b.Capacity == NoKnee:
		return "no limit"
	case b.Kind == Sharing:
		return count(b.Capacity, "shared core")
	case b.Cores > 0:
		return count(b.Capacity, "worker") + " on " + count(b.Cores, "core")
	}
	return count(b.Capacity, "first-come worker")
}

func count[N int | float64](n N, unit string) string {
	if n != 1 {
		unit += "s"
	}
	return fmt.Sprint(n, " ", unit)
}
