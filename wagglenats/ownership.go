package wagglenats

import (
	"context"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/stage"
)

// A tenure is one node's ownership of one partition, under one token. Once it
// has refused an operation it refuses all later ones, so a caller that sends
// those on to the next tenure keeps their order.
type ownership[I, O any] struct {
	partition int
	token     uint64
	expiry
	requestContext *requestContext // ends if the lease is lost
	constructed    bool            // its constructor returned; the builder's own

	// Guarded by the host's lock.
	built    bool
	draining bool             // it takes no more, and ends when it has no guests
	pending  []*request[I, O] // those that wait for it to be built
}

// A seat is a partition's place on one node, whether or not that owns it.
type partitionState[I, O any] struct {
	ownership    *ownership[I, O] // the latest, or nil
	inLane       int              // operations in the stage, of this or a lost tenure
	building     bool
	refusedToken uint64 // a token that was refused before its tenure began, which so never may
}

// A term is how long a tenure lasts.
type expiry struct {
	node  *Node
	until atomic.Int64 // by the node's clock
	lost  atomic.Bool
}

// isLost reads the clock, because after a pause the next operation may come
// before any timer.
func (t *expiry) isLost() bool {
	if !t.lost.Load() && t.node.now() >= time.Duration(t.until.Load()) {
		t.lost.Store(true)
	}
	return t.lost.Load()
}

func (h *host[I, O]) keep(listed map[int]uint64, share int) map[int]uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := map[int]uint64{}
	for p := range h.partitions {
		s := &h.partitions[p]
		t := s.ownership
		switch {
		case t == nil:
			continue
		case listed[p] != t.token || t.isLost():
			t.lost.Store(true)
			continue
		case !t.draining:
			t.draining, share = share <= 0, share-1
		}
		if t.draining && s.inLane == 0 && len(t.pending) == 0 && !s.building {
			t.until.Store(math.MaxInt64) // so that work which its handlers sent goes on
			s.ownership = nil
			h.settle(p)
		} else {
			held[p] = t.token
		}
	}
	h.endLost()
	return held
}

func (h *host[I, O]) granted(tokens map[int]uint64, until time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p, token := range tokens {
		s := &h.partitions[p]
		if token > h.lastToken && token != s.refusedToken { // and not one that was lost while its renewal was on the way
			s.ownership = &ownership[I, O]{partition: p, token: token, expiry: expiry{node: h.node}}
			s.ownership.requestContext = newRequestContext(context.Background(), &s.ownership.expiry)
		}
		if t := s.ownership; t != nil {
			t.until.Store(int64(until))
			h.buildIfIdle(s)
		}
	}
	if len(tokens) > 0 {
		h.lastToken = max(h.lastToken, slices.Max(slices.Collect(maps.Values(tokens))))
		h.expiryTimer.Reset(until - h.node.now())
	}
}

// evictLost ends the operations of the tenures that are lost.
func (h *host[I, O]) endLost() {
	found := false
	for p := range h.partitions {
		s := &h.partitions[p]
		if t := s.ownership; t != nil && t.isLost() {
			for _, g := range t.pending {
				g.answerLocked(refused, nil)
			}
			t.requestContext.cancel(ErrLeaseLost)
			s.ownership, found = nil, true
			h.settle(p)
		}
	}
	if !found {
		return
	}
	if !h.isStopping {
		h.node.rt.Logger().Warn("waggle: a node has lost partitions, as their lease was not renewed in time", "stage", h.name)
	}
	for _, d := range h.sessions {
		for _, g := range d.cancellable {
			if g.lostLease() {
				g.callerCtx.cancel(ErrLeaseLost)
			}
		}
	}
}

// buildIfIdle builds a new tenure's handler, once the last one's work is over.
func (h *host[I, O]) buildIfIdle(s *partitionState[I, O]) {
	t := s.ownership
	if t == nil || t.built || s.building || s.inLane > 0 {
		return
	}
	s.building = true
	go func() { // Close does not wait for it, as it is the user's and has no context
		defer h.built(s, t)
		h.stage.Replace(t.partition, h.newHandler(stage.Partition{Index: t.partition, Count: len(h.partitions), Token: t.token}))
		t.constructed = true
	}()
}

// built is deferred, so that it also sees a constructor's panic.
func (h *host[I, O]) built(s *partitionState[I, O], t *ownership[I, O]) {
	if !t.constructed {
		err := &stage.PanicError{Value: recover(), Stack: debug.Stack()}
		h.node.rt.Logger().Error("waggle: a partition's constructor panicked", "stage", h.name, "partition", t.partition, "error", err)
		h.stage.Replace(t.partition, failing[I, O](err))
		time.AfterFunc(h.node.config.Lease, func() { // and the next tenure tries again
			h.mu.Lock()
			defer h.mu.Unlock()
			t.draining = true
		})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s.building, t.built = false, true
	if s.ownership == t {
		for _, g := range t.pending {
			h.start(g)
		}
		t.pending = nil
	}
	h.settle(t.partition)
}

// settle does what was waiting for a seat to be idle.
func (h *host[I, O]) settle(partition int) {
	switch s := &h.partitions[partition]; {
	case s.inLane > 0 || s.building:
	case s.ownership == nil:
		h.stage.Replace(partition, failing[I, O](ErrLeaseLost)) // which frees the last handler's state
	default:
		if h.buildIfIdle(s); s.ownership.draining {
			h.lease.due.notify()
		}
	}
}
