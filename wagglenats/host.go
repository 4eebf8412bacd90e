package wagglenats

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/waggle/waggle/stage"
)

// A host runs one stage on this node, for callers on any. Lock order: host,
// then link or runtime.
type host[I, O any] struct {
	node         *Node
	name         string
	stage        stage.Host[I, O]
	newHandler   func(stage.Partition) stage.Handler[I, O]
	lease        *lease
	expiryTimer  *time.Timer // rings when the lease runs out
	stopRenewing func()
	idle         signal    // a guest or a door has gone
	encoders     sync.Pool // of *encoder[O]
	pool         sync.Pool // of *guest[I, O]

	mu         sync.Mutex
	sessions   map[string]*session[I, O] // by caller
	requests   int
	partitions []partitionState[I, O] // none for a shared stage
	lastToken  uint64
	isStopping bool
}

// windowOf returns how many operations a sender keeps at a host: twice what that
// can work on, so that it never runs dry and the rest can go wherever room comes first.
func windowOf[I, O any](h stage.Host[I, O]) int { return min(max(2*h.Breadth(), 16), 4096) }

func startHost[I, O any](n *Node, name string, f stage.Flow[I, O], partitions int, newHandler func(stage.Partition) stage.Handler[I, O]) stage.Host[I, O] {
	h := &host[I, O]{
		node: n, name: name, stage: stage.Host[I, O]{Flow: f}, newHandler: newHandler, idle: newSignal(),
		sessions: map[string]*session[I, O]{}, partitions: make([]partitionState[I, O], partitions),
	}
	h.expiryTimer = time.AfterFunc(math.MaxInt64, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.endLost()
	})
	due := newSignal()
	h.lease = &lease{
		node: n, view: newView(n, name, due.notify), holder: h, due: due, beats: map[string]observation{},
		partitions: partitions, window: windowOf(h.stage),
	}
	h.lease.view.listen()
	n.subscribe(n.subject("host", name, n.id), h.acceptLink)
	context.AfterFunc(n.leaving, due.notify)

	ctx, cancel := context.WithCancel(n.running)
	var holding sync.WaitGroup
	holding.Go(func() { h.lease.hold(ctx) })
	h.stopRenewing = func() { cancel(); holding.Wait() }
	n.add(h)
	return h.stage
}

// takes reports whether an operation may run here, and gives it its tenure.
// What is being drained may be waiting for a re-entrant one, or for this node's
// own. And nodes that close together have only each other to drain through.
func (h *host[I, O]) accepts(g *request[I, O], header *header) bool {
	reentrant := header.flags&isReentrant != 0
	if h.isStopping || h.node.leaving.Err() != nil && header.flags&(isReentrant|isDraining) == 0 && !g.stay.IsEcho {
		return false
	}
	if len(h.partitions) == 0 || header.partition < 0 || header.partition >= len(h.partitions) {
		return len(h.partitions) == 0 && header.token == 0
	}
	s := &h.partitions[header.partition]
	if header.token > h.lastToken { // the caller read the table before this node heard that its write succeeded
		s.refusedToken = header.token
	}
	t := s.ownership
	if t == nil || t.token != header.token || t.draining && !reentrant {
		return false
	}
	g.ownership, g.stay.Partition = t, t.partition
	return true
}

func (h *host[I, O]) start(g *request[I, O]) {
	ctx, in := g.ctx, g.in
	g.ctx, g.in = nil, *new(I)
	switch err := h.stage.Accept(ctx, in, &g.stay); {
	case err == nil && g.ownership != nil:
		h.partitions[g.ownership.partition].inLane++
	case err == nil:
	case errors.Is(err, stage.ErrClosed), g.lostLease():
		g.answerLocked(refused, nil)
	default:
		g.answerLocked(failed, encodeError(h.named(err)))
	}
}

func (h *host[I, O]) named(err error) *stage.Error {
	if e, ok := err.(*stage.Error); ok { //nolint:errorlint // only the outermost names this stage
		return e
	}
	return &stage.Error{Stage: h.name, Err: err}
}

func (h *host[I, O]) shutdown(ctx context.Context) error {
	err := await(ctx, &h.mu, h.idle, func() bool {
		h.isStopping = true
		return h.requests == 0
	})
	h.mu.Lock()
	h.lastToken = math.MaxUint64 // so that it takes up no tenure again
	h.mu.Unlock()
	h.keep(nil, 0)
	h.stopRenewing()
	h.expiryTimer.Stop()
	_ = await(ctx, &h.mu, h.idle, func() bool { // a caller that misses its last outcomes is told that they are unknown
		for _, d := range h.sessions {
			d.link.finish()
		}
		return len(h.sessions) == 0
	})
	return err
}
