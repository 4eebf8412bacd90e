package wagglenats

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A Job is a durable operation, which may run more than once.
type Job[I any] struct {
	ID      string // the same in every attempt
	Attempt int    // from 1; one that was lost with a node counts too
	Value   I
}

// DurableConfig sets up a [Durable] flow. The zero value is right for most.
type DurableConfig struct {
	// Attempts is how often a job is tried before it goes to the dead-letter
	// subject. The default is 8.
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
	c.Attempts, c.Backoff, c.MaxJobs = cmp.Or(c.Attempts, 8), cmp.Or(c.Backoff, time.Second), cmp.Or(c.MaxJobs, 10_000_000)
	q := &queue[I]{node: n, name: name, config: c}
	if n.declare(name) {
		startWorker(q, f)
	}
	return stage.Shared(n.rt, portName(name), stage.Batch(q.store), stage.Config{Limit: 2, MaxCohort: 512})
}

// DeadLetters returns the subject that gets the jobs which a [Durable] flow gave
// up on. A stream keeps them until you delete them.
func (n *Node) DeadLetters(name string) string { return n.subject("dead", name) }

// maxStoring is above what a node's flows can have on their way to JetStream.
const maxStoring = 1 << 20

// A queue is the stream of one Durable flow's jobs.
type queue[I any] struct {
	node   *Node
	name   string
	config DurableConfig
	exists atomic.Bool
}

// stream names one of the queue's streams. No name has a +, so no two queues share one.
func (q *queue[I]) stream(kind string) string {
	return "waggle+" + q.node.config.Cluster + "+" + kind + "+" + q.name
}

func (q *queue[I]) create(ctx context.Context) error {
	n := q.node
	for _, c := range []jetstream.StreamConfig{
		{Name: q.stream("dead"), Subjects: []string{n.DeadLetters(q.name)}},
		{Name: q.stream("jobs"), Subjects: []string{n.subject("jobs", q.name)}, Retention: jetstream.WorkQueuePolicy},
	} {
		c.Replicas, c.MaxMsgs, c.Discard = n.config.Replicas, int64(q.config.MaxJobs), jetstream.DiscardNew
		if _, err := n.js.CreateOrUpdateStream(ctx, c); err != nil {
			return fmt.Errorf("wagglenats: creating the stream %s: %w", c.Name, err)
		}
	}
	q.exists.Store(true)
	return nil
}

// An envelope is a job as it is stored.
type envelope struct {
	Tenant string
	Value  []byte
}

// headroom is the part of NATS's payload limit that is kept for a dead letter's headers.
const headroom = 1024

// store publishes a batch until each job is stored or refused. JetStream drops
// a second copy by its ID.
func (q *queue[I]) store(ctx context.Context, in []I, out []stage.Result[string]) error {
	n := q.node
	if !q.exists.Load() {
		if err := n.persist(ctx, q.create); err != nil {
			return err
		}
	}
	unsure := map[int][]byte{}
	for i := range in {
		var value bytes.Buffer
		err := encode(n.config.Codec, &value, &in[i])
		data := marshal(&envelope{waggle.From(ctx).Tenant, value.Bytes()})
		if most := int(n.conn.MaxPayload()) - headroom; err == nil && len(data) > most {
			err = fmt.Errorf("wagglenats: the job takes %d bytes, and NATS's max_payload leaves %d", len(data), most)
		}
		if out[i].Err = err; err == nil {
			out[i].Value, unsure[i] = rand.Text(), data
		}
	}
	repeated := false
	err := n.persist(ctx, func(ctx context.Context) error {
		err := q.publish(ctx, unsure, out, repeated)
		if repeated = true; errors.Is(err, jetstream.ErrNoStreamResponse) {
			n.repair(ctx, q.create)
		}
		return err
	})
	for i := range unsure {
		out[i].Err = unknown(fmt.Errorf("wagglenats: storing job %s: %w", out[i].Value, err))
	}
	return nil
}

// publish sends the unsure jobs once, and takes out those that get an answer.
func (q *queue[I]) publish(ctx context.Context, unsure map[int][]byte, out []stage.Result[string], repeated bool) (lastErr error) {
	n := q.node
	futures := make([]jetstream.PubAckFuture, len(out))
	for i := range out {
		if data, ok := unsure[i]; ok && lastErr == nil {
			m := &nats.Msg{Subject: n.subject("jobs", q.name), Data: data}
			futures[i], lastErr = n.js.PublishMsgAsync(m, jetstream.WithMsgID(out[i].Value))
		}
	}
	for i, future := range futures {
		if future == nil {
			continue
		}
		select {
		case <-future.Ok():
			delete(unsure, i)
		case err := <-future.Err():
			if repeated || !isFull(err) { // after a repeat, the first copy may be there
				lastErr = err
				continue
			}
			out[i].Err = fmt.Errorf("%w: %w", waggle.ErrRoomFull, err)
			delete(unsure, i)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return lastErr
}

func isFull(err error) bool {
	const storeFailed = 10077
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && e.ErrorCode == storeFailed && e.Description == "maximum messages exceeded"
}
