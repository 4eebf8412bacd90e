package engine

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// An entrance is where a flow's senders meet. They leave their items in the
// inbox, and a worker collects all of them at once.
type entrance struct {
	mu         sync.Mutex
	open       bool // it is among the runtime's active flows, and that has not been closed
	halted     bool // its stream has ended
	collecting bool // a goroutine is on its way to the inbox
	held       int  // places taken in the room
	sends      uint64
	inbox      queue
	door       order.Queue[chan struct{}] // who waits for a place; closing the channel gives one
	sequences  map[uint64]*sequence       // by key, if the flow is Keyed
	outbox     queue                      // a stream's results
}

// maxOverflow bounds how far a full flow is overfilled by senders whose wait for a place could never end.
const maxOverflow = 1 << 20

func (f *flow) refusing() bool { return f.halted || f.stopFrom.Load() != math.MaxUint64 }

// accept adds a submission's item to the inbox, and returns the chunk that ends with it. The flow is locked.
func (f *flow) accept(s *submission, entranceKey uint64) *chunk {
	o := s.op
	if o.is(isStreamed) {
		o = s.renew(f)
	}
	c := f.inbox.tail(tag{step: &f.steps[0]}, 1)
	c.items = append(c.items, item{op: o, seq: f.sends, key: s.key})
	f.inbox.n++
	f.held++
	f.live++
	if o.is(isSend) {
		f.sends++
	}
	if !o.is(isEcho) {
		f.counts.Accepted++
	}
	if f.keyer != nil {
		f.issueTicket(o, entranceKey)
	}
	return c
}

// post unlocks a flow whose inbox has work, and sees that a goroutine is on its way for that.
func (f *flow) post() {
	start := !f.collecting
	if start {
		f.collecting = true
		f.rt.goroutines.Add(1)
	}
	if f.mu.Unlock(); start {
		go f.collector()
	}
}

// enter waits until the flow will take the submission, and leaves it locked; or else says why not.
func (f *flow) enter(s *submission) error {
	for {
		changed := *f.rt.changed.Load()
		allowed := f.lockFor(s)
		hasPlace, overfills := s.hasPlace, s.overfills
		if s.hasPlace, s.overfills = false, false; hasPlace {
			f.held--
		}
		var err error
		switch {
		case !allowed:
			err = ErrClosed
		case f.refusing() && s.origin != child:
			err = ErrStopped
		case hasPlace || f.held < f.room || s.op.is(isNested|isInbound):
			return nil // nested work is part of work that has a place, and as bounded as that is
		case !s.wait:
			f.counts.Refused.RoomFull++
			arrived := f.inbox.n
			f.mu.Unlock()
			return f.refusal(waggle.ErrRoomFull, arrived)
		case !overfills:
			if err = f.awaitPlace(s, changed); err == nil {
				continue
			}
		case f.held-f.room < maxOverflow:
			return nil
		default:
			err = fmt.Errorf("%w: %q is full, and drains only through the work that sends to it", ErrCycle, f)
		}
		f.admitWaiting()
		f.mu.Unlock()
		return err
	}
}

// lockFor locks the flow, and reports whether the runtime still takes such a submission.
func (f *flow) lockFor(s *submission) bool {
	if f.mu.Lock(); f.open {
		return true
	}
	f.mu.Unlock()
	rt := f.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	allowed := rt.takes(s, f)
	rt.activate(f)
	return allowed
}

// awaitPlace unlocks the flow, and waits until it is worth trying again. After an error the flow is locked.
func (f *flow) awaitPlace(s *submission, changed <-chan struct{}) error {
	o, granted := s.op, make(chan struct{})
	ticket := &order.Job[chan struct{}]{Owner: granted, Target: o.target}
	if !o.is(hasTarget) {
		ticket.Target = min(o.target, f.rt.clock.Now()+policy.MinAllowance)
	}
	_, ticket.Length = o.labels.Kind()
	f.door.Push(ticket)
	over := f.held - f.room
	f.mu.Unlock()

	var recheck <-chan time.Time
	switch sender := s.sender(f.rt); {
	case o.is(isStreamed): // only its own consumer frees a place
	case sender != nil:
		s.overfills = f.leadsTo(sender, ^use(0))
	case s.origin == inCallback || s.origin == unknown && f.rt.callbacks.Load() > 0:
		recheck = time.After(recheckEvery)
		if f.callbacksAllBusy() && s.isCallback(f.rt) {
			blocked := f.rt.blockedCallbacks.Add(1)
			defer f.rt.blockedCallbacks.Add(-1)
			// The sender may be one of those callbacks. It surely waits for one if every callback waits like it.
			s.overfills = over < max(f.room, chunkSize) || blocked >= f.rt.callbacks.Load()
		}
	}
	var err error
	if !s.overfills {
		var sender suspension
		if s.from != nil {
			sender = s.from.suspendFor(nil, f)
		}
		select {
		case <-granted:
		case <-changed:
		case <-recheck:
			s.isCallback(f.rt) // finding that out costs more than a short wait, and less than looking again and again
		case <-s.ctx.Done():
			err = s.ctx.Err()
		}
		sender.resume(err == nil)
	}
	f.mu.Lock()
	if s.hasPlace = ticket.Owner == nil; !s.hasPlace {
		f.door.Remove(ticket)
	} else if err != nil {
		f.held--
	}
	if err == nil {
		f.mu.Unlock()
	}
	return err
}

// admitWaiting hands free places to those at the door. The flow is locked.
func (f *flow) admitWaiting() {
	if f.door.Len() == 0 {
		return
	}
	for now := f.rt.clock.Now(); f.held < f.room && f.door.Len() > 0; f.held++ {
		ticket := f.door.Pop(now)
		close(ticket.Owner)
		ticket.Owner = nil
	}
}

// vacate frees places in the room.
func (f *flow) vacate(places int) {
	f.mu.Lock()
	f.held -= places
	f.admitWaiting()
	f.mu.Unlock()
}
