package stage

import (
	"fmt"

	"github.com/waggle/waggle/internal/engine"
)

// Shared returns a stage that runs any number of operations at once.
// Like every constructor here, it panics if its Config is not valid.
func Shared[I, O any](rt *Runtime, name string, h Handler[I, O], c Config) Flow[I, O] {
	return Flow[I, O](engine.Shared(rt.engine(), name, engine.Handler[I, O](h), engine.Config(c)))
}

// Exclusive returns a stage that runs one operation, or one batch, at a time.
// What its handler closes over needs no lock.
func Exclusive[I, O any](rt *Runtime, name string, h Handler[I, O], c Config) Flow[I, O] {
	return Flow[I, O](engine.Exclusive(rt.engine(), name, engine.Handler[I, O](h), engine.Config(c)))
}

// Partitioned returns a stage that sends each operation to a partition by its
// key, and runs one operation, or one batch, at a time in each. It calls
// newHandler once for each partition, so what that closes over needs no lock.
//
// The key function must be quick, and safe to call from any goroutine.
func Partitioned[I, O any, K Key](rt *Runtime, name string, key func(I) K, newHandler func(Partition) Handler[I, O], c Config) Flow[I, O] {
	if key == nil || newHandler == nil {
		panic(fmt.Sprintf("stage: %q needs both a key function and newHandler", name))
	}
	handlerOf := func(p engine.Partition) engine.Handler[I, O] { return engine.Handler[I, O](newHandler(Partition(p))) }
	return Flow[I, O](engine.Partitioned(rt.engine(), name, key, handlerOf, engine.Config(c)))
}

// A Partition is one part of a partitioned stage. A key belongs to the same
// Index in every process that has the same Count.
type Partition struct {
	Index, Count int

	// Token is a fencing token: in a cluster, each owner of a partition has a
	// higher one than all before it. In a stage of one process it is zero.
	Token uint64
}

// A Key is what a partitioned stage sorts its operations by.
type Key interface {
	~string | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}
