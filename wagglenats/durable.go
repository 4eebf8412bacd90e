package wagglenats

import (
	"cmp"
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A Job is a durable operation, which may run more than once.
type Job[I any] struct {
	ID      string // the same in every attempt
	Attempt int    // from 1; it repeats if a node was lost before the start was recorded
	Value   I
}

// DurableConfig sets up a [Durable] flow. The zero value is right for most.
type DurableConfig struct {
	// Attempts is how often a handler may start on a job before that goes to the
	// dead-letter subject. The default is 8.
	Attempts int

	// Backoff is the wait before the second attempt. It doubles with each later
	// one, up to an hour. The default is 1 s.
	Backoff time.Duration

	// MaxJobs is how many jobs may be stored. Past it, new ones fail with
	// [waggle.ErrRoomFull]. The default is 10,000,000.
	MaxJobs int
}

// The headers of a dead letter, whose data is the job's encoded value.
const (
	IDHeader    = "Waggle-Id"
	ErrorHeader = "Waggle-Error" // the last attempt's, as a quoted Go string
)

// Durable returns a flow that stores its input in JetStream, and gives the job's
// ID once that is done. The nodes that run the name then pass each job through
// f until it succeeds, or has failed too often and goes to [Node.DeadLetters].
//
// Jobs keep their tenant, and have no order, target or deadline.
func Durable[I, O any](n *Node, name string, f stage.Flow[Job[I], O], c DurableConfig) stage.Flow[I, string] {
	switch mustBeValid[I, string](n, name, stage.Config{}); {
	case c.Attempts < 0 || c.Backoff < 0 || c.MaxJobs < 0:
		panic(fmt.Sprintf("wagglenats: DurableConfig of %q has a negative field: %+v", name, c))
	case n.embedded != nil && n.embedded.temporary != "":
		panic(fmt.Sprintf("wagglenats: %q is durable, so the embedded server needs Config.StoreDir", name))
	}
	c.Attempts, c.Backoff, c.MaxJobs = cmp.Or(c.Attempts, 8), cmp.Or(c.Backoff, time.Second), cmp.Or(c.MaxJobs, defaultMaxJobs)
	q := &queue{node: n, name: name, config: c}
	if n.declare(name) {
		startWorker(q, f)
	}
	return stage.Flow[I, string](engine.Port[I, string, int](n.engine(), portName(name), false, nil, newProducer[I](q), engine.Config{}))
}

// DeadLetters returns the subject that gets the jobs which a [Durable] flow gave
// up on. A stream keeps them until you delete them.
func (n *Node) DeadLetters(name string) string { return n.subject(string(deadStream), name) }
