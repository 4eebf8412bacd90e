package wagglenats

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/stage"
)

// A caller carries one stage's operations from this node to the hosts.
//
// Lock order: caller, then link. Codecs, propagators and the methods of contexts
// never run under the caller's lock, but before it is taken or in unlock.
type caller[I, O any] struct {
	node       *Node
	id, name   string
	partitions int  // zero for a shared stage
	inOrder    bool // operations leave in the order in which they came
	view       *view
	start      sync.Once
	pool       sync.Pool // of *call[I, O]

	// Only Send uses these. The next operation is likely to share the last one's metadata.
	prepared    []*call[I, O]
	work        waggle.Work
	rawMetadata []byte
	values      propagation.MapCarrier

	mu        sync.Mutex
	table     *table
	tableSeen time.Duration
	dialAfter time.Duration
	peers     map[string]*peer[I, O]
	routes    []route[I, O] // for each partition: ordinary operations, then re-entrant ones
	lastID    uint64        // of calls and handshakes
	abandoned bool
	scratch   []byte

	// These are dealt with by unlock.
	unflushed []*link
	finished  []*call[I, O]
}

// A call is an outbound operation's state, until it returns.
type call[I, O any] struct {
	op      *engine.Outbound[I, O]
	header  header
	body    bytes.Buffer
	route   *route[I, O]
	rank    time.Duration // the lowest leaves its queue first
	unwatch func() bool   // nil if its context cannot stop it

	// Guarded by the caller's lock.
	ended error              // its context's error, once that is known
	queue *tenantQueue[I, O] // nil before it is submitted, and once it is finished
	index int                // in that queue, while it waits
	peer  *peer[I, O]        // that has it, once it is sent
	end   uint64             // the offset of its end in that peer's link

	// The host's answer, which unlock decodes.
	answerKind recordKind
	answer     []byte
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

// Send implements [engine.Transport].
func (c *caller[I, O]) Send(ops []*engine.Outbound[I, O]) {
	c.start.Do(c.watch)
	for _, t := range ops {
		k, _ := c.pool.Get().(*call[I, O])
		if k == nil {
			k = new(call[I, O])
		}
		t.Err, c.prepared = c.prepare(k, t), append(c.prepared, k)
	}
	c.mu.Lock()
	defer c.unlock()
	for _, k := range c.prepared {
		if c.abandoned {
			k.op.Err = stage.ErrClosed
		}
		if err := cmp.Or(k.op.Err, k.ended); err != nil {
			c.finish(k, err)
			continue
		}
		c.lastID++
		k.header.id = c.lastID
		c.submit(k)
	}
	clear(c.prepared)
	c.prepared = c.prepared[:0]
}

// prepare encodes a call, and reads all that is needed from its context.
func (c *caller[I, O]) prepare(k *call[I, O], t *engine.Outbound[I, O]) error {
	k.op, k.header = t, header{kind: run, partition: t.Partition, key: t.Key}
	k.route = &c.routes[2*t.Partition]
	if t.IsSend {
		k.header.flags |= isSend
	}
	if t.Regardless {
		k.header.flags |= runsRegardless
	}
	if t.Continues {
		k.header.flags |= continuesWork
	}
	if t.Work != c.work {
		c.work, c.rawMetadata = t.Work, marshal(&metadata{Work: t.Work})
	}
	k.header.metadata = c.rawMetadata
	var waiters []waiter
	if r, ok := t.Waiter.(interface{ waitChain(engine.Holds) []waiter }); ok {
		waiters = r.waitChain(t.Holds)
		if err := findCycle(c.name, t.Partition, t.Key, waiters); err != nil {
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
	c.readContext(t.Context, k)
	return encode(c.node.config.Codec, &k.body, &t.In)
}

func (c *caller[I, O]) readContext(ctx context.Context, k *call[I, O]) {
	h := &k.header
	if target, ok := waggle.Target(ctx); ok {
		h.target = cmp.Or(c.node.at(target), -1)
	}
	if !k.op.Regardless && ctx.Done() != nil {
		if deadline, ok := ctx.Deadline(); ok {
			h.deadline, h.flags = c.node.at(deadline), h.flags|hasDeadline
		}
		h.flags |= isCancellable
		k.unwatch = context.AfterFunc(ctx, func() { c.cancel(k, ctx.Err()) })
	}
	if !c.inOrder && !k.op.IsNested {
		if k.rank = h.target; k.rank == 0 {
			k.rank = c.node.now() + policy.MinAllowance
		}
		if h.flags&hasDeadline != 0 {
			k.rank = min(k.rank, h.deadline)
		}
	}
}

// send writes a call to a peer's link.
func (c *caller[I, O]) send(k *call[I, O], p *peer[I, O], token uint64) {
	if !k.op.Begin() {
		c.finish(k, nil)
		return
	}
	h := &k.header
	if k.route.draining {
		h.flags |= isDraining
	}
	h.token, k.route.token = token, token
	k.route.inFlight++
	k.peer, p.calls[h.id], k.end = p, k, c.write(p, h, k.body.Bytes())
}

func (c *caller[I, O]) write(p *peer[I, O], h *header, body []byte) (end uint64) {
	if !slices.Contains(c.unflushed, p.link) {
		c.unflushed = append(c.unflushed, p.link)
	}
	c.scratch = h.append(c.scratch[:0])
	return p.link.write(c.scratch, body)
}

// cancel acts on the end of a call's context. A call that was sent still waits
// for its outcome: if it has changed some state, the rest of its flow must run.
func (c *caller[I, O]) cancel(k *call[I, O], err error) {
	kind := cancelled
	if errors.Is(err, context.DeadlineExceeded) {
		kind = expired
	}
	c.mu.Lock()
	defer c.unlock()
	switch k.ended = err; {
	case k.queue == nil:
	case k.peer != nil:
		c.write(k.peer, &header{kind: kind, id: k.header.id}, nil)
	default:
		k.route.backlog.remove(k)
		c.finish(k, err)
	}
}

// detach takes a call back from its peer.
func (c *caller[I, O]) detach(k *call[I, O]) {
	delete(k.peer.calls, k.header.id)
	k.peer = nil
	k.route.inFlight--
}

// retry queues a call that was sent, and is known not to have run.
func (c *caller[I, O]) retry(k *call[I, O]) {
	if k.ended != nil {
		c.finish(k, k.ended)
	} else {
		k.route.backlog.push(k)
	}
}

// finish ends a call that is neither waiting nor at a peer.
func (c *caller[I, O]) finish(k *call[I, O], err error) {
	if k.queue != nil {
		k.route.backlog.leave(k)
	}
	k.queue, k.op.Err = nil, err
	c.finished = append(c.finished, k)
}

// Abandon implements [engine.Transport].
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
// finished operations as one cohort.
func (c *caller[I, O]) unlock() {
	for _, l := range c.unflushed {
		l.flush()
	}
	clear(c.unflushed)
	finished := c.finished
	c.unflushed, c.finished = c.unflushed[:0], nil
	c.mu.Unlock()

	ops := make([]*engine.Outbound[I, O], len(finished))
	for i, k := range finished {
		ops[i] = k.op
		c.setResult(k)
		if k.unwatch == nil || k.unwatch() { // otherwise cancel may still use it
			recycle(&k.body, keptBuffer)
			*k = call[I, O]{body: k.body}
			c.pool.Put(k)
		}
	}
	engine.Complete(ops)
}

func (c *caller[I, O]) setResult(k *call[I, O]) {
	t := k.op
	switch k.answerKind {
	case done:
		if err := decode(c.node.config.Codec, k.answer, &t.Value); err != nil {
			t.Err = unknown(err) // it ran, and its result is lost
		}
	case failed:
		t.Err = decodeError(k.answer)
	default:
	}
	if t.Err != nil {
		t.Err = inStage(c.name, t.Err)
	}
}
