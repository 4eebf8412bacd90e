// Package rows holds the workloads that Waggle and its peers are compared on.
//
// In a row, every side does the same work and waits for it to finish. Waggle
// runs with its defaults, and a peer at each of several settings. A side that
// loses work or gets a wrong answer panics.
package rows

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"
)

// A Row is one comparison. Lower figures are better.
type Row struct {
	Name   string
	Waggle Setting
	Peers  []Peer

	MinTime  time.Duration // the least length of one timing
	Allocs   bool          // the table shows Waggle's allocations
	MaxBytes float64       // if set, the row measures HeapBytes, not time, and Waggle must stay under this
}

// The metrics of rows about memory, for each waiter. A stack belongs to its
// goroutine, so it is reported apart, and has no target.
const (
	HeapBytes  = "heap-B/waiter"
	StackBytes = "stack-B/waiter"
)

// A Peer is another way to do a row's work.
type Peer struct {
	Name     string
	Target   float64 // the least that its cost over Waggle's should be; zero for no target
	Settings []Setting
}

// A Setting is one way to configure a side.
type Setting struct {
	Name string
	Run  func(*testing.B)
}

// All returns every row.
func All() []Row {
	return slices.Concat(stageRows(), streamRows(), blockingRows(), gateRows(), kindRows(), sizeRows(), httpRows(), routerRows(), watchedRows())
}

func defaults(run func(*testing.B)) Setting { return Setting{"defaults", run} }

// sweep returns a setting for each value.
func sweep(name string, values []int, run func(b *testing.B, value int)) []Setting {
	var all []Setting
	for _, v := range values {
		all = append(all, Setting{name + "=" + label(v), func(b *testing.B) { run(b, v) }})
	}
	return all
}

const unbounded = math.MaxInt

func label(value int) string {
	if value == unbounded {
		return "unbounded"
	}
	return strconv.Itoa(value)
}

// sweepBuffered returns a setting for each pair of a worker count and a buffer size.
func sweepBuffered(workers, buffers []int, run func(b *testing.B, workers, buffer int)) []Setting {
	var all []Setting
	for _, w := range slices.Compact(slices.Sorted(slices.Values(workers))) {
		name := fmt.Sprintf("workers=%d,buffer", w)
		all = append(all, sweep(name, buffers, func(b *testing.B, buffer int) { run(b, w, buffer) })...)
	}
	return all
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(what string, got, want int) {
	if got != want {
		panic(fmt.Sprintf("%s: got %d, want %d", what, got, want))
	}
}
