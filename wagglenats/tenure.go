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
type tenure[I, O any] struct {
	partition int
	token     uint64
	term
	scope *scope // ends if the lease is lost
	sound bool   // its constructor returned; the builder's own

	// Guarded by the host's lock.
	built    bool
	draining bool           // it takes no more, and ends when it has no guests
	early    []*guest[I, O] // those that wait for it to be built
}

// A seat is a partition's place on one node, whether or not that owns it.
type seat[I, O any] struct {
	tenure   *tenure[I, O] // the latest, or nil
	inLane   int           // operations in the stage, of this or a lost tenure
	building bool
	spoiled  uint64 // a token that was refused before its tenure began, which so never may
}

// A term is how long a tenure lasts.
type term struct {
	node  *Node
	until atomic.Int64 // by the node's clock
	lost  atomic.Bool
}

// isLost reads the clock, because after a pause the next operation may come
// before any timer.
func (t *term) isLost() bool {
	if !t.lost.Load() && t.node.now() >= time.Duration(t.until.Load()) {
		t.lost.Store(true)
	}
	return t.lost.Load()
}

func (h *host[I, O]) keep(listed map[int]uint64, share int) map[int]uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := map[int]uint64{}
	for p := range h.seats {
		s := &h.seats[p]
		t := s.tenure
		switch {
		case t == nil:
			continue
		case listed[p] != t.token || t.isLost():
			t.lost.Store(true)
			continue
		case !t.draining:
			t.draining, share = share <= 0, share-1
		}
		if t.draining && s.inLane == 0 && len(t.early) == 0 && !s.building {
			t.until.Store(math.MaxInt64) // so that work which its handlers sent goes on
			s.tenure = nil
			h.settle(p)
		} else {
			held[p] = t.token
		}
	}
	h.evictLost()
	return held
}

func (h *host[I, O]) granted(tokens map[int]uint64, until time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p, token := range tokens {
		s := &h.seats[p]
		if token > h.lastToken && token != s.spoiled { // and not one that was lost while its renewal was on the way
			s.tenure = &tenure[I, O]{partition: p, token: token, term: term{node: h.node}}
			s.tenure.scope = newScope(context.Background(), &s.tenure.term)
		}
		if t := s.tenure; t != nil {
			t.until.Store(int64(until))
			h.buildIfIdle(s)
		}
	}
	if len(tokens) > 0 {
		h.lastToken = max(h.lastToken, slices.Max(slices.Collect(maps.Values(tokens))))
		h.lapse.Reset(until - h.node.now())
	}
}

// evictLost ends the operations of the tenures that are lost.
func (h *host[I, O]) evictLost() {
	found := false
	for p := range h.seats {
		s := &h.seats[p]
		if t := s.tenure; t != nil && t.isLost() {
			for _, g := range t.early {
				g.answerLocked(refused, nil)
			}
			t.scope.cancel(ErrLeaseLost)
			s.tenure, found = nil, true
			h.settle(p)
		}
	}
	if !found {
		return
	}
	if !h.isShut {
		h.node.rt.Logger().Warn("waggle: a node has lost partitions, as their lease was not renewed in time", "stage", h.name)
	}
	for _, d := range h.doors {
		for _, g := range d.cancellable {
			if g.lostLease() {
				g.asked.cancel(ErrLeaseLost)
			}
		}
	}
}

// buildIfIdle builds a new tenure's handler, once the last one's work is over.
func (h *host[I, O]) buildIfIdle(s *seat[I, O]) {
	t := s.tenure
	if t == nil || t.built || s.building || s.inLane > 0 {
		return
	}
	s.building = true
	go func() { // Close does not wait for it, as it is the user's and has no context
		defer h.built(s, t)
		h.stage.Replace(t.partition, h.newHandler(stage.Partition{Index: t.partition, Count: len(h.seats), Token: t.token}))
		t.sound = true
	}()
}

// built is deferred, so that it also sees a constructor's panic.
func (h *host[I, O]) built(s *seat[I, O], t *tenure[I, O]) {
	if !t.sound {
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
	if s.tenure == t {
		for _, g := range t.early {
			h.start(g)
		}
		t.early = nil
	}
	h.settle(t.partition)
}

// settle does what was waiting for a seat to be idle.
func (h *host[I, O]) settle(partition int) {
	switch s := &h.seats[partition]; {
	case s.inLane > 0 || s.building:
	case s.tenure == nil:
		h.stage.Replace(partition, failing[I, O](ErrLeaseLost)) // which frees the last handler's state
	default:
		if h.buildIfIdle(s); s.tenure.draining {
			h.lease.due.ring()
		}
	}
}
