package wagglenats

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A host runs one stage on this node, for callers on any node.
//
// Lock order: host, then link or runtime. Codecs, propagators, key functions,
// loggers and cancel functions never run under the host's lock.
type host[I, O any] struct {
	node         *Node
	name         string
	stage        engine.Host[I, O]
	newHandler   func(stage.Partition) stage.Handler[I, O]
	lease        *lease
	expiryTimer  *time.Timer // fires when the lease runs out
	stopRenewing func()
	idle         signal    // a request or a session has ended
	encoders     sync.Pool // of *encoder[O]
	pool         sync.Pool // of *request[I, O]

	mu          sync.Mutex
	sessions    map[string]*session[I, O] // by caller
	requests    int                       // that have no answer yet
	nested      map[*request[I, O]]nestedWait
	partitions  []partitionState[I, O] // none for a shared stage
	lastToken   uint64                 // the highest that it has been granted
	isStopping  bool
	ready       []*request[I, O] // to be passed to the stage, in this order
	spareReady  []*request[I, O]
	isStarting  bool     // a goroutine is passing them
	afterUnlock []func() // work that must not run under the lock
}

// windowOf returns how many operations a sender keeps at a host. It is twice
// what the host can work on, so the host is never idle, and the rest can still
// go to whichever host has room first.
func windowOf[I, O any](h engine.Host[I, O]) int { return min(max(2*h.Breadth(), 16), 4096) }

func startHost[I, O any](n *Node, name string, f stage.Flow[I, O], partitions int, newHandler func(stage.Partition) stage.Handler[I, O]) engine.Host[I, O] {
	h := &host[I, O]{
		node: n, name: name, stage: engine.Host[I, O]{Flow: engine.Flow[I, O](f)}, newHandler: newHandler, idle: newSignal(),
		sessions: map[string]*session[I, O]{}, nested: map[*request[I, O]]nestedWait{}, partitions: make([]partitionState[I, O], partitions),
	}
	h.expiryTimer = time.AfterFunc(math.MaxInt64, func() {
		h.mu.Lock()
		defer h.unlock()
		h.endLost()
	})
	due := newSignal()
	h.lease = &lease{
		node: n, view: newView(n, name, due.notify), holder: h, due: due, beats: map[string]observation{},
		partitions: partitions, window: windowOf(h.stage),
	}
	h.lease.view.listen()
	n.subscribe(n.subject("host", name, n.id), h.openSession)
	context.AfterFunc(n.leaving, due.notify)
	n.spawn(h.watchForDeadlocks)

	ctx, cancel := context.WithCancel(n.running)
	var holding sync.WaitGroup
	holding.Go(func() { h.lease.hold(ctx) })
	h.stopRenewing = func() { cancel(); holding.Wait() }
	n.add(h)
	return h.stage
}

func (h *host[I, O]) unlock() {
	after := h.afterUnlock
	h.afterUnlock = nil
	h.mu.Unlock()
	for _, fn := range after {
		fn()
	}
}

func (h *host[I, O]) cancelAfterUnlock(ctx *requestContext, cause error) {
	h.afterUnlock = append(h.afterUnlock, func() { ctx.cancel(cause) })
}

// accepts reports whether an operation may run here, and if so sets its ownership.
//
// A node that is closing still accepts re-entrant operations and its own, as the
// work that it drains may be waiting for them. It also accepts those of other
// closing nodes, which may have nowhere else to go.
func (h *host[I, O]) accepts(r *request[I, O], hdr *header) bool {
	reentrant := hdr.flags&isReentrant != 0
	if h.isStopping || h.node.leaving.Err() != nil && hdr.flags&(isReentrant|isDraining) == 0 && !r.inbound.IsEcho {
		return false
	}
	if len(h.partitions) == 0 || hdr.partition < 0 || hdr.partition >= len(h.partitions) {
		return len(h.partitions) == 0 && hdr.token == 0
	}
	p := &h.partitions[hdr.partition]
	if hdr.token > h.lastToken { // the caller read the table before this node heard that its write succeeded
		p.refusedToken = hdr.token
	}
	o := p.ownership
	if o == nil || o.token != hdr.token || o.draining && !reentrant {
		return false
	}
	r.ownership, r.inbound.Partition = o, o.partition
	return true
}

// makeReady queues a request for startReady.
func (h *host[I, O]) makeReady(r *request[I, O]) {
	if r.ownership != nil {
		h.partitions[r.ownership.partition].inStage++
	}
	h.ready = append(h.ready, r)
}

// startReady passes the ready requests to the stage. That calls the key function,
// so it holds no lock. Only one goroutine does it at a time, to keep their order.
func (h *host[I, O]) startReady() {
	h.mu.Lock()
	defer h.unlock()
	if h.isStarting {
		return
	}
	for h.isStarting = true; len(h.ready) > 0; {
		batch := h.ready
		h.ready, h.spareReady = h.spareReady, nil
		h.unlock()
		for _, r := range batch {
			h.start(r)
		}
		clear(batch)
		h.mu.Lock()
		h.spareReady = batch[:0]
	}
	h.isStarting = false
}

func (h *host[I, O]) start(r *request[I, O]) {
	ctx, in := r.ctx, r.in
	r.ctx, r.in = nil, *new(I)
	switch err := h.stage.Accept(ctx, in, &r.inbound); {
	case err == nil:
	case errors.Is(err, stage.ErrClosed), r.lostLease():
		r.leaveStage(refused, nil)
	default:
		r.leaveStage(failed, encodeError(inStage(h.name, err)))
	}
}

func (h *host[I, O]) shutdown(ctx context.Context) error {
	err := await(ctx, &h.mu, h.idle, func() bool {
		h.isStopping = true
		return h.requests == 0
	})
	h.mu.Lock()
	h.lastToken = math.MaxUint64 // so that no later grant starts an ownership
	h.unlock()
	h.keep(nil, 0)
	h.stopRenewing()
	h.expiryTimer.Stop()
	_ = await(ctx, &h.mu, h.idle, func() bool { // a caller that misses its last outcomes is told that they are unknown
		for _, s := range h.sessions {
			s.link.finish()
		}
		return len(h.sessions) == 0
	})
	return err
}
