package wagglenats

import (
	"context"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// An ownership is one node's hold on one partition, under one token. Once it
// has refused an operation it refuses all later ones, so a caller that sends
// those on to the next owner keeps their order.
type ownership[I, O any] struct {
	partition   int
	token       uint64
	*expiry                     // apart, so that a context which a handler keeps holds nothing else
	ctx         *requestContext // ends if the lease is lost
	constructed bool            // its constructor returned; only that goroutine uses this

	// Guarded by the host's lock.
	built    bool
	draining bool             // it accepts no more, and ends when it has no requests
	pending  []*request[I, O] // those that wait for it to be built
}

// A partitionState is what a host knows of a partition, whether or not it owns it.
type partitionState[I, O any] struct {
	ownership *ownership[I, O] // the latest, or nil
	inStage   int              // operations of this ownership, or of a lost one
	building  bool

	// refusedToken had an operation refused before it was granted. An ownership
	// under it would break the order, so none starts.
	refusedToken uint64
}

// An expiry is when an ownership ends, unless its lease is renewed.
type expiry struct {
	origin time.Time    // of the node's clock
	until  atomic.Int64 // by that clock
	lost   atomic.Bool
}

// isLost reads the clock, because after a pause the next operation may come
// before any timer fires.
func (e *expiry) isLost() bool {
	if !e.lost.Load() && time.Since(e.origin) >= time.Duration(e.until.Load()) {
		e.lost.Store(true)
	}
	return e.lost.Load()
}

// keep implements [holder].
func (h *host[I, O]) keep(listed map[int]uint64, share int) map[int]uint64 {
	h.mu.Lock()
	defer h.unlock()
	held := map[int]uint64{}
	for i := range h.partitions {
		p := &h.partitions[i]
		o := p.ownership
		switch {
		case o == nil:
			continue
		case listed[i] != o.token || o.isLost():
			o.lost.Store(true)
			continue
		case !o.draining:
			o.draining, share = share <= 0, share-1
		}
		if o.draining && p.inStage == 0 && len(o.pending) == 0 && !p.building {
			o.until.Store(math.MaxInt64) // work that its handlers sent elsewhere must not be cancelled
			p.ownership = nil
			h.advance(i)
		} else {
			held[i] = o.token
		}
	}
	h.endLost()
	return held
}

// granted implements [holder].
func (h *host[I, O]) granted(tokens map[int]uint64, until time.Duration) {
	h.mu.Lock()
	defer h.unlock()
	for i, token := range tokens {
		p := &h.partitions[i]
		// A token that is not new may have been lost while its renewal was on the way, and stays lost.
		if token > h.lastToken && token != p.refusedToken {
			e := &expiry{origin: h.node.started}
			p.ownership = &ownership[I, O]{partition: i, token: token, expiry: e, ctx: newRequestContext(context.Background(), e)}
		}
		if o := p.ownership; o != nil {
			o.until.Store(int64(until))
			h.buildIfIdle(p)
		}
	}
	if len(tokens) > 0 {
		h.lastToken = max(h.lastToken, slices.Max(slices.Collect(maps.Values(tokens))))
		h.expiryTimer.Reset(max(until-h.node.now(), 1))
	}
}

// endLost ends the ownerships that are lost, and their operations.
func (h *host[I, O]) endLost() {
	found := false
	for i := range h.partitions {
		p := &h.partitions[i]
		if o := p.ownership; o != nil && o.isLost() {
			for _, r := range o.pending {
				r.answerLocked(refused, nil)
			}
			h.cancelAfterUnlock(o.ctx, ErrLeaseLost)
			p.ownership, o.pending, found = nil, nil, true
			h.advance(i)
		}
	}
	if !found {
		return
	}
	for _, s := range h.sessions {
		for _, r := range s.cancellable {
			if r.lostLease() {
				h.cancelAfterUnlock(r.own, ErrLeaseLost)
			}
		}
	}
	if !h.isStopping {
		h.afterUnlock = append(h.afterUnlock, func() {
			h.node.engine().Logger().Warn("waggle: a node has lost partitions, as their lease was not renewed in time", "stage", h.name)
		})
	}
}

// buildIfIdle builds a new ownership's handler, once the last one's work is over.
func (h *host[I, O]) buildIfIdle(p *partitionState[I, O]) {
	o := p.ownership
	if o == nil || o.built || p.building || p.inStage > 0 {
		return
	}
	p.building = true
	go func() { // Close does not wait for it, as the constructor has no context to end it
		defer h.finishBuilding(p, o)
		h.stage.Replace(o.partition, engine.Handler[I, O](h.newHandler(stage.Partition{Index: o.partition, Count: len(h.partitions), Token: o.token})))
		o.constructed = true
	}()
}

// finishBuilding is deferred, so that it also sees a constructor's panic.
func (h *host[I, O]) finishBuilding(p *partitionState[I, O], o *ownership[I, O]) {
	if !o.constructed {
		err := &stage.PanicError{Value: recover(), Stack: debug.Stack()}
		h.node.engine().Logger().Error("waggle: a partition's constructor panicked", "stage", h.name, "partition", o.partition, "error", err)
		h.stage.Replace(o.partition, engine.Handler[I, O](failing[I, O](err)))
		time.AfterFunc(h.node.config.Lease, func() { // the next ownership calls the constructor again
			h.mu.Lock()
			defer h.unlock()
			o.draining = true
		})
	}
	h.mu.Lock()
	p.building, o.built = false, true
	for _, r := range o.pending {
		h.makeReady(r)
	}
	o.pending = nil
	h.advance(o.partition)
	h.unlock()
	h.startReady()
}

// advance takes the next step of a handover, if the partition has become idle.
func (h *host[I, O]) advance(partition int) {
	switch p := &h.partitions[partition]; {
	case p.inStage > 0 || p.building:
	case p.ownership == nil:
		h.stage.Replace(partition, engine.Handler[I, O](failing[I, O](ErrLeaseLost))) // which frees the last handler's state
	default:
		if h.buildIfIdle(p); p.ownership.draining {
			h.lease.due.notify()
		}
	}
}
