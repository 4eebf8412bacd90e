package wagglenats

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A caller carries one stage's operations from this node to the hosts. Lock
// order: caller, then link.
type caller[I, O any] struct {
	node       *Node
	id, name   string
	partitions int  // zero for a shared stage
	inOrder    bool // operations leave in the order in which they came
	view       *view
	start      sync.Once

	pool sync.Pool // of *call[I, O]

	// Carry's own. The next operation is likely to share the last one's terms.
	leaving     []*call[I, O]
	work        waggle.Work
	rawMetadata []byte
	values      propagation.MapCarrier

	mu        sync.Mutex
	table     *table
	tableSeen time.Duration
	peers     map[string]*peer[I, O]
	routes    []route[I, O] // for each partition: ordinary operations, then re-entrant ones
	lastID    uint64        // for calls and greetings
	abandoned bool
	scratch   []byte

	// What unlock is to do.
	unflushed []*link
	finished  []*stage.Trip[I, O]
}

// A call is a trip's state, until it returns.
type call[I, O any] struct {
	trip   *stage.Trip[I, O] // nil once it has returned
	header header
	body   bytes.Buffer
	route  *route[I, O]
	stop   func() bool // watching its context
	target time.Duration

	index int         // in its route's backlog
	peer  *peer[I, O] // or else who has it,
	end   uint64      // and where in that link it ends
}

func newCaller[I, O any](n *Node, name string, partitions int) *caller[I, O] {
	c := &caller[I, O]{
		node: n, id: rand.Text(), name: name, partitions: partitions, inOrder: partitions > 0, table: new(table),
		peers: map[string]*peer[I, O]{}, routes: make([]route[I, O], 2*max(partitions, 1)), values: propagation.MapCarrier{},
	}
	c.view = newView(n, name, c.refresh)
	c.view.followsBack = true
	return c
}

// Carry is for the stage's port.
func (c *caller[I, O]) Carry(trips []*stage.Trip[I, O]) {
	c.start.Do(c.watch)
	c.leaving = c.leaving[:0]
	for _, t := range trips {
		k, _ := c.pool.Get().(*call[I, O])
		if k == nil {
			k = new(call[I, O])
		}
		t.Err, c.leaving = c.prepare(k, t), append(c.leaving, k)
	}
	c.mu.Lock()
	defer c.unlock()
	for _, k := range c.leaving {
		if c.abandoned {
			k.trip.Err = stage.ErrClosed
		}
		if k.trip.Err != nil {
			c.finish(k, k.trip.Err)
			continue
		}
		c.lastID++
		k.header.id = c.lastID
		if ctx := k.trip.Context; ctx.Done() != nil {
			k.header.flags |= isCancellable
			k.stop = context.AfterFunc(ctx, func() { c.cancel(k) })
		}
		c.submit(k)
	}
}

// prepare does all for a call that needs no lock.
func (c *caller[I, O]) prepare(k *call[I, O], t *stage.Trip[I, O]) error {
	k.trip, k.header = t, header{kind: run, partition: t.Partition, key: t.Key}
	k.route = &c.routes[2*t.Partition]
	if t.IsSend {
		k.header.flags |= isSend
	}
	if t.Regardless {
		k.header.flags |= runsRegardless
	}
	if t.Work != c.work {
		c.work, c.rawMetadata = t.Work, marshal(&metadata{Work: t.Work})
	}
	k.header.metadata = c.rawMetadata
	var waiters []waiter
	if g, ok := t.Waiter.(interface{ waitChain(stage.Holds) []waiter }); ok {
		waiters = g.waitChain(t.Holds)
		if err := c.findCycle(t, waiters); err != nil {
			return err
		}
		if slices.ContainsFunc(waiters, func(w waiter) bool { return w.Stage == c.name }) {
			k.route = &c.routes[2*t.Partition+1]
			k.header.flags |= isReentrant
		}
	}
	if c.node.config.Propagator.Inject(t.Context, c.values); len(c.values) > 0 || len(waiters) > 0 {
		k.header.metadata = marshal(&metadata{t.Work, waiters, c.values})
		clear(c.values)
	}
	return encode(c.node.config.Codec, &k.body, &t.In)
}

// findCycle returns an error if a trip needs what one of its waiters holds.
func (c *caller[I, O]) findCycle(t *stage.Trip[I, O], waiters []waiter) error {
	i := slices.IndexFunc(waiters, func(w waiter) bool {
		return w.Stage == c.name && w.Partition == t.Partition &&
			(w.Holds == stage.HoldsPartition || w.Holds == stage.HoldsKey && w.Key == t.Key)
	})
	if i < 0 {
		return nil
	}
	var names []string
	for _, w := range waiters[i:] {
		names = append(names, w.Stage)
	}
	return fmt.Errorf("%w: %s -> %s", stage.ErrCycle, strings.Join(names, " -> "), c.name)
}

// send writes a call to a peer's link.
func (c *caller[I, O]) send(k *call[I, O], p *peer[I, O], token uint64) {
	if !k.trip.Begin() {
		c.finish(k, nil)
		return
	}
	h := &k.header
	if deadline, ok := k.trip.Context.Deadline(); ok {
		h.deadline, h.flags = c.node.at(deadline), h.flags|hasDeadline
	}
	if target, ok := waggle.Target(k.trip.Context); ok {
		h.target = cmp.Or(c.node.at(target), -1)
	}
	if k.route.draining {
		h.flags |= isDraining
	}
	h.token, k.route.token = token, token
	k.route.inFlight++
	k.peer, p.calls[h.id], k.end = p, k, c.write(p, h, k.body.Bytes())
	if k.trip.Regardless {
		c.sendCancellation(k)
	}
}

func (c *caller[I, O]) write(p *peer[I, O], h *header, body []byte) (end uint64) {
	if !slices.Contains(c.unflushed, p.link) {
		c.unflushed = append(c.unflushed, p.link)
	}
	c.scratch = h.append(c.scratch[:0])
	return p.link.write(c.scratch, body)
}

// cancel acts on the end of a call's context. One that was sent still waits for
// its outcome: if it has changed some state, the rest of its flow must run.
func (c *caller[I, O]) cancel(k *call[I, O]) {
	c.mu.Lock()
	defer c.unlock()
	switch {
	case k.trip == nil:
	case k.peer != nil:
		c.sendCancellation(k)
	case !k.trip.Regardless:
		k.route.remove(k)
		c.finish(k, k.trip.Context.Err())
	}
}

func (c *caller[I, O]) sendCancellation(k *call[I, O]) {
	if err := k.trip.Context.Err(); errors.Is(err, context.DeadlineExceeded) {
		c.write(k.peer, &header{kind: expired, id: k.header.id}, nil)
	} else if err != nil {
		c.write(k.peer, &header{kind: cancelled, id: k.header.id}, nil)
	}
}

// recall takes a call back from its peer.
func (c *caller[I, O]) detach(k *call[I, O]) {
	delete(k.peer.calls, k.header.id)
	k.peer = nil
	k.route.inFlight--
}

// retry queues a call that was sent, and is known not to have run.
func (c *caller[I, O]) retry(k *call[I, O]) {
	if err := k.trip.Context.Err(); err != nil && !k.trip.Regardless {
		c.finish(k, err)
	} else {
		c.enqueue(k)
	}
}

func (c *caller[I, O]) finish(k *call[I, O], err error) {
	unwatched := k.stop == nil || k.stop()
	if _, named := err.(*stage.Error); err != nil && !named { //nolint:errorlint // only the outermost names this stage
		err = &stage.Error{Stage: c.name, Err: err}
	}
	k.trip.Err = err
	c.finished = append(c.finished, k.trip)
	recycle(&k.body, keptBuffer)
	if *k = (call[I, O]{body: k.body}); unwatched {
		c.pool.Put(k)
	}
}

// Abandon is for the stage's port.
func (c *caller[I, O]) Abandon() {
	c.mu.Lock()
	defer c.unlock()
	c.abandoned = true
	for _, p := range c.peers {
		for _, k := range p.calls {
			c.detach(k)
			c.finish(k, unknown(stage.ErrClosed))
		}
		if p.link != nil {
			p.link.close()
		}
	}
	for i := range c.routes {
		c.failBacklog(&c.routes[i], stage.ErrClosed)
	}
}

// unlock sends what was written under the lock as one frame, and returns the
// finished trips as one cohort.
func (c *caller[I, O]) unlock() {
	for _, l := range c.unflushed {
		l.flush()
	}
	clear(c.unflushed)
	trips := c.finished
	c.unflushed, c.finished = c.unflushed[:0], nil
	c.mu.Unlock()
	stage.Return(trips)
}
