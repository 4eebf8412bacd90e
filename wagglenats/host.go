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
	node       *Node
	name       string
	stage      stage.Host[I, O]
	newHandler func(stage.Partition) stage.Handler[I, O]
	lease      *lease
	lapse      *time.Timer // rings when the lease runs out
	resign     func()
	idle       bell      // a guest or a door has gone
	encoders   sync.Pool // of *encoder[O]
	spare      sync.Pool // of *guest[I, O]

	mu        sync.Mutex
	doors     map[string]*door[I, O] // by caller
	guests    int
	seats     []seat[I, O] // none for a shared stage
	lastToken uint64
	isShut    bool
}

// windowOf returns how many operations a sender keeps at a host: twice what that
// can work on, so that it never runs dry and the rest can go wherever room comes first.
func windowOf[I, O any](h stage.Host[I, O]) int { return min(max(2*h.Breadth(), 16), 4096) }

func startHost[I, O any](n *Node, name string, f stage.Flow[I, O], partitions int, newHandler func(stage.Partition) stage.Handler[I, O]) stage.Host[I, O] {
	h := &host[I, O]{
		node: n, name: name, stage: stage.Host[I, O]{Flow: f}, newHandler: newHandler, idle: newBell(),
		doors: map[string]*door[I, O]{}, seats: make([]seat[I, O], partitions),
	}
	h.lapse = time.AfterFunc(math.MaxInt64, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.evictLost()
	})
	due := newBell()
	h.lease = &lease{
		node: n, view: newView(n, name, due.ring), holder: h, due: due, beats: map[string]sighting{},
		partitions: partitions, window: windowOf(h.stage),
	}
	h.lease.view.listen()
	n.subscribe(n.subject("host", name, n.id), h.greet)
	context.AfterFunc(n.leaving, due.ring)

	ctx, cancel := context.WithCancel(n.life)
	var holding sync.WaitGroup
	holding.Go(func() { h.lease.hold(ctx) })
	h.resign = func() { cancel(); holding.Wait() }
	n.add(h)
	return h.stage
}

// takes reports whether an operation may run here, and gives it its tenure.
// What is being drained may be waiting for a re-entrant one, or for this node's
// own. And nodes that close together have only each other to drain through.
func (h *host[I, O]) takes(g *guest[I, O], head *head) bool {
	reentrant := head.flags&isReentrant != 0
	if h.isShut || h.node.leaving.Err() != nil && head.flags&(isReentrant|isLastWork) == 0 && !g.stay.IsEcho {
		return false
	}
	if len(h.seats) == 0 || head.partition < 0 || head.partition >= len(h.seats) {
		return len(h.seats) == 0 && head.token == 0
	}
	s := &h.seats[head.partition]
	if head.token > h.lastToken { // the caller read the table before this node heard that its write succeeded
		s.spoiled = head.token
	}
	t := s.tenure
	if t == nil || t.token != head.token || t.draining && !reentrant {
		return false
	}
	g.tenure, g.stay.Partition = t, t.partition
	return true
}

func (h *host[I, O]) start(g *guest[I, O]) {
	ctx, in := g.ctx, g.in
	g.ctx, g.in = nil, *new(I)
	switch err := h.stage.Accept(ctx, in, &g.stay); {
	case err == nil && g.tenure != nil:
		h.seats[g.tenure.partition].inLane++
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

func (h *host[I, O]) shut(ctx context.Context) error {
	err := await(ctx, &h.mu, h.idle, func() bool {
		h.isShut = true
		return h.guests == 0
	})
	h.mu.Lock()
	h.lastToken = math.MaxUint64 // so that it takes up no tenure again
	h.mu.Unlock()
	h.keep(nil, 0)
	h.resign()
	h.lapse.Stop()
	_ = await(ctx, &h.mu, h.idle, func() bool { // a caller that misses its last outcomes is told that they are unknown
		for _, d := range h.doors {
			d.link.finish()
		}
		return len(h.doors) == 0
	})
	return err
}
