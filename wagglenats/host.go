package wagglenats

import (
	"bytes"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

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
	idle       bell // a guest or a door has gone

	mu        sync.Mutex
	doors     map[string]*door[I, O] // by caller
	guests    map[*guest[I, O]]struct{}
	seats     []seat[I, O] // none for a shared stage
	lastToken uint64
	isShut    bool
}

// A caller keeps at a host twice what that can work on, so that it never runs
// dry and the rest can go wherever room comes first.
const minWindow, maxWindow = 16, 4096

func startHost[I, O any](n *Node, name string, f stage.Flow[I, O], partitions int, newHandler func(stage.Partition) stage.Handler[I, O]) {
	h := &host[I, O]{
		node: n, name: name, stage: stage.Host[I, O]{Flow: f}, newHandler: newHandler, idle: newBell(),
		doors: map[string]*door[I, O]{}, guests: map[*guest[I, O]]struct{}{}, seats: make([]seat[I, O], partitions),
	}
	h.lapse = time.AfterFunc(math.MaxInt64, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.evictLost()
	})
	due := newBell()
	h.lease = &lease{
		node: n, view: newView(n, name, due.ring), holder: h, due: due, beats: map[string]sighting{},
		partitions: partitions, window: min(max(2*h.stage.Breadth(), minWindow), maxWindow),
	}
	h.lease.view.listen()
	n.subscribe(n.subject("host", name, n.id), h.greet)
	context.AfterFunc(n.leaving, due.ring)

	ctx, cancel := context.WithCancel(n.life)
	var holding sync.WaitGroup
	holding.Go(func() { h.lease.hold(ctx) })
	h.resign = func() { cancel(); holding.Wait() }
	n.add(h)
}

// A door is a host's end of one caller's link.
type door[I, O any] struct {
	host     *host[I, O]
	link     *link
	greeting greeting

	// The last terms that were read, which the next operation is likely to share.
	rawTerms []byte
	terms    terms

	// Guarded by the host's lock.
	cancellable map[uint64]*guest[I, O]
	isClosed    bool
}

func (h *host[I, O]) greet(m *nats.Msg) {
	d := &door[I, O]{host: h, cancellable: map[uint64]*guest[I, O]{}}
	if decode(cborCodec{}, m.Data, &d.greeting) != nil || d.greeting.Lease < time.Millisecond {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.doors[d.greeting.Caller]
	if h.isShut || old != nil && old.greeting.Number >= d.greeting.Number {
		return
	}
	var err error
	if d.link, err = newLink(h.node, d); err != nil {
		return
	}
	if old != nil {
		old.isClosed = true // or its late operations could pass the new link's
		old.link.close()
	}
	h.doors[d.greeting.Caller] = d
	d.link.start(d.greeting.Inbox, d.greeting.Lease)
	_ = m.Respond([]byte(d.link.inbox))
}

func (d *door[I, O]) read(records [][]byte) {
	var head head
	for _, record := range records {
		switch body := head.parse(record); head.kind {
		case run:
			d.admit(&head, body)
		case cancelled:
			d.cancel(head.id, context.Canceled)
		case expired:
			d.cancel(head.id, context.DeadlineExceeded)
		default:
			d.link.close()
			return
		}
	}
}

func (d *door[I, O]) cancel(id uint64, why error) {
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	if g := d.cancellable[id]; g != nil {
		g.asked.cancel(why)
	}
}

// closed cancels the work of a caller that is gone, but for what runs regardless.
func (d *door[I, O]) closed(uint64) {
	h := d.host
	h.mu.Lock()
	defer h.mu.Unlock()
	d.isClosed = true
	for _, g := range d.cancellable {
		g.asked.cancel(context.Canceled)
	}
	if h.doors[d.greeting.Caller] == d {
		delete(h.doors, d.greeting.Caller)
	}
	h.idle.ring()
}

func (d *door[I, O]) admit(head *head, body []byte) {
	h := d.host
	var err error
	if !bytes.Equal(head.terms, d.rawTerms) {
		if d.rawTerms, d.terms = bytes.Clone(head.terms), (terms{}); len(head.terms) > 0 {
			if err = decode(cborCodec{}, head.terms, &d.terms); err != nil {
				d.rawTerms, d.terms = nil, terms{}
			}
		}
	}
	g := newGuest(d, head, &d.terms)
	err = errors.Join(err, decode(h.node.config.Codec, body, &g.in))

	h.mu.Lock()
	defer h.mu.Unlock()
	if d.isClosed {
		return
	}
	h.guests[g] = struct{}{}
	if head.flags&isCancellable != 0 {
		d.cancellable[g.id] = g
	}
	switch {
	case !h.takes(g, head):
		g.answerLocked(refused, nil)
	case err != nil:
		g.answerLocked(failed, encodeError(h.named(err)))
	case g.tenure != nil && !g.tenure.built:
		g.tenure.early = append(g.tenure.early, g)
	default:
		h.start(g)
	}
}

// takes reports whether an operation may run here, and gives it its tenure.
// What is being drained may be waiting for a re-entrant one, or for this node's own.
func (h *host[I, O]) takes(g *guest[I, O], head *head) bool {
	reentrant := head.flags&isReentrant != 0
	if h.isShut || h.node.leaving.Err() != nil && !reentrant && g.door.greeting.Node != h.node.id {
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
	g.tenure = t
	return true
}

func (h *host[I, O]) start(g *guest[I, O]) {
	in := g.in
	g.in = *new(I)
	switch err := h.stage.Accept(g, in, &g.visit); {
	case err == nil && g.tenure != nil:
		h.seats[g.tenure.partition].inLane++
	case err == nil:
	case g.lostLease() || errors.Is(err, stage.ErrClosed):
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

func (h *host[I, O]) shut(ctx context.Context) {
	h.await(ctx, func() bool {
		h.isShut = true
		return len(h.guests) == 0
	})
	h.mu.Lock()
	h.lastToken = math.MaxUint64 // so that it takes up no tenure again
	h.mu.Unlock()
	h.keep(nil, 0)
	h.resign()
	h.lapse.Stop()
	h.await(ctx, func() bool {
		for _, d := range h.doors {
			d.link.finish()
		}
		return len(h.doors) == 0
	})
}

// await calls ready under the lock, at least once, until it is true or ctx ends.
func (h *host[I, O]) await(ctx context.Context, ready func() bool) {
	for {
		h.mu.Lock()
		ok := ready()
		h.mu.Unlock()
		if ok {
			return
		}
		select {
		case <-h.idle:
		case <-ctx.Done():
			return
		}
	}
}
