package wagglenats

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A queue is the streams of one Durable flow.
type queue struct {
	node   *Node
	name   string
	config DurableConfig // with defaults filled in

	opened     atomic.Bool
	attempts   atomic.Pointer[jetstream.Stream]
	nextRepair atomic.Int64 // by the node's clock
}

// A streamKind is part of a stream's name and subjects.
type streamKind string

const (
	jobStream     streamKind = "jobs"
	deadStream    streamKind = "dead"
	attemptStream streamKind = "attempts" // a record for each job that has failed or is slow
)

// An envelope is a job as it is stored.
type envelope struct {
	Tenant string
	Value  []byte
}

// formatHeader is on every job whose attempts are counted in the attempts
// stream. Jobs of the first format lack it, and counted their deliveries.
const formatHeader, jobFormat = "Waggle-Format", "2"

// headroom is the part of NATS's payload limit that is kept for a dead letter's headers.
const headroom = 1024

// stream returns a stream's name. No flow's name has a +, so no two queues share one.
func (q *queue) stream(kind streamKind) string {
	return "waggle+" + q.node.config.Cluster + "+" + string(kind) + "+" + q.name
}

func (q *queue) subject(kind streamKind) string { return q.node.subject(string(kind), q.name) }

// open creates the streams that are missing.
func (q *queue) open(ctx context.Context) error {
	for _, kind := range []streamKind{deadStream, attemptStream, jobStream} {
		if err := q.openStream(ctx, kind); err != nil {
			return fmt.Errorf("wagglenats: opening the stream %s: %w", q.stream(kind), err)
		}
	}
	q.opened.Store(true)
	return nil
}

func (q *queue) openStream(ctx context.Context, kind streamKind) error {
	n := q.node
	stream, err := n.js.Stream(ctx, q.stream(kind))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = n.withReplicas(func(replicas int) (err error) {
			stream, err = n.js.CreateStream(ctx, q.newStreamConfig(kind, replicas))
			return err
		})
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another node was quicker, with other settings
		stream, err = n.js.Stream(ctx, q.stream(kind))
	}
	if err == nil && kind == attemptStream {
		q.attempts.Store(&stream)
	}
	// Settings are applied only at the start, or nodes that differ would undo each other's for ever.
	if err != nil || q.opened.Load() {
		return err
	}
	if c := stream.CachedInfo().Config; q.applySettings(&c) {
		_, err = n.js.UpdateStream(ctx, c)
	}
	return err
}

func (q *queue) newStreamConfig(kind streamKind, replicas int) jetstream.StreamConfig {
	c := jetstream.StreamConfig{
		Name: q.stream(kind), Subjects: []string{q.subject(kind)},
		Replicas: replicas, MaxMsgs: int64(q.config.MaxJobs), Discard: jetstream.DiscardNew,
	}
	switch kind {
	case jobStream:
		c.Retention = jetstream.WorkQueuePolicy
	case attemptStream: // in which the oldest records are of jobs that were removed by hand
		c.Subjects[0] += ".*"
		c.MaxMsgsPerSubject, c.Discard = 1, jetstream.DiscardOld
	case deadStream:
	}
	q.applySettings(&c)
	return c
}

func (q *queue) applySettings(c *jetstream.StreamConfig) (changed bool) {
	changed = reconcile(&c.Metadata, "max_jobs", &c.MaxMsgs, int64(q.config.MaxJobs), q.config.MaxJobs == defaultMaxJobs)
	if replicas := q.node.config.Replicas; replicas > 0 {
		changed = reconcile(&c.Metadata, "replicas", &c.Replicas, replicas, false) || changed
	}
	return changed
}

// openConsumer finds the consumer that all workers share, or creates it.
func (q *queue) openConsumer(ctx context.Context, starting bool) (jetstream.Consumer, error) {
	const name = "workers"
	n, stream := q.node, q.stream(jobStream)
	apply := func(c *jetstream.ConsumerConfig) bool {
		return reconcile(&c.Metadata, "lease", &c.AckWait, n.config.Lease, n.config.Lease == defaultLease)
	}
	consumer, err := n.js.Consumer(ctx, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		c := jetstream.ConsumerConfig{Durable: name, AckWait: n.config.Lease, MaxAckPending: -1} // each worker has its own window
		apply(&c)
		consumer, err = n.js.CreateConsumer(ctx, stream, c)
	}
	if errors.Is(err, jetstream.ErrConsumerExists) {
		consumer, err = n.js.Consumer(ctx, stream, name)
	}
	if err != nil || !starting {
		return consumer, err
	}
	c := consumer.CachedInfo().Config
	if c.MaxDeliver > 0 {
		n.engine().Logger().Warn("waggle: a durable flow's consumer has MaxDeliver set, past which jobs neither run nor become dead letters",
			"flow", q.name, "max_deliver", c.MaxDeliver)
	}
	if len(c.BackOff) == 0 && apply(&c) { // BackOff takes the place of AckWait
		return n.js.UpdateConsumer(ctx, stream, c)
	}
	return consumer, nil
}

// retry is [Node.retry] for a request that needs the streams.
func (q *queue) retry(ctx context.Context, request func(context.Context) error) error {
	n := q.node
	return n.retry(ctx, func(ctx context.Context) error {
		err := request(ctx)
		if !errors.Is(err, jetstream.ErrNoStreamResponse) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, jetstream.ErrAsyncPublishTimeout) {
			return err
		}
		// Thousands of requests may fail together, and one repair serves them all.
		if next := q.nextRepair.Load(); n.now() >= time.Duration(next) && q.nextRepair.CompareAndSwap(next, int64(n.now()+n.tick())) {
			n.repair(n.running, q.open)
		}
		return err
	})
}

// backoff returns the wait after a job's nth failure.
func (q *queue) backoff(n int) time.Duration {
	wait := q.config.Backoff
	for ; n > 1 && wait < time.Hour; n-- {
		wait = min(2*wait, time.Hour)
	}
	return wait
}
