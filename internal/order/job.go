// Package order answers who goes next. A [Queue] applies one rule, such as ASETS,
// to its jobs. A [Scheduler] adds tenants, weights and a guard against starvation.
package order

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A Job is one piece of work. It is in at most one [Queue] or [Scheduler], and
// its caller leaves its fields alone while it waits there.
type Job[T any] struct {
	Owner   T             // the caller's own record
	Arrived time.Duration // when it began to wait
	Target  time.Duration // when its answer is wanted
	Length  time.Duration // the service time expected to remain
	// Grace is how long it still goes before late jobs of its length, once it has no slack
	// left. They are late whatever happens, and it may yet be on time, or nearly.
	Grace time.Duration

	group *group[T]           // nil until a Scheduler has assigned it one
	link  policy.Link[Job[T]] // in its Queue's late jobs
	index int32               // its place in a heap, complemented in that of late jobs

	Band policy.Band // which of a Scheduler's queues it waits in
}
