package engine

import (
	"fmt"
	"sync"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// intake is a flow's entrance. Senders meet here, under a lock of its own, and
// a worker collects all that they left at once. Lock order: runtime, then flow.
type intake struct {
	room    int
	replies sync.Pool // of *reply[O]; per flow, as a channel may not leave its synctest bubble

	_ [64]byte // what workers read is above; what senders write is below

	mu        mutex
	held      int    // places taken in the room
	sends     uint64 // how many were accepted
	posted    bool   // the flow is in the runtime's list of inboxes to collect
	looksLeft int    // until it stops being posted; see collectFor
	inbox     []*op
	records   records
	door      order.Queue[chan struct{}] // who waits for a place; closing the channel gives one
}

// maxOverflow bounds how far a full flow is overfilled by handlers whose wait
// for a place could never end.
const maxOverflow = 1 << 20

// enter gets a submission its place. On success it holds both locks, for post.
func (f *flow) enter(s *submission) error {
	rt := f.rt
	for {
		rt.mu.Lock()
		sender := s.sender(rt)
		if sender != nil {
			rt.observe(sender.lane.stage, f, s.use())
		}
		mayBeCallback := sender == nil && s.goroutine == 0 && rt.callbacks > 0
		if mayBeCallback && rt.phase == draining {
			rt.unlock()
			s.goroutine = goroutineID()
			continue
		}
		f.mu.Lock()
		ok, err := f.claimPlace(s, sender)
		if ok {
			if sender != nil && s.traits&isSend == 0 {
				s.traits |= isNested
			}
			return nil
		}
		if err != nil {
			f.mu.Unlock()
			rt.unlock()
			return err
		}
		if mayBeCallback {
			f.mu.Unlock()
			rt.unlock()
			s.goroutine = goroutineID()
			continue
		}
		if err := f.awaitPlace(s, sender != nil); err != nil {
			return err
		}
	}
}

// sender returns the worker of rt whose handler submits, if any.
func (s *submission) sender(rt *Runtime) *worker {
	switch {
	case s.from == nil || s.from.rt != rt:
		return nil
	case s.use() == calls:
		return s.from.seizeRunning() // before the Call is in an inbox that this may collect
	}
	return s.from.running()
}

func (s *submission) use() use {
	if s.traits&isSend != 0 {
		return sends
	}
	return calls
}

// claimPlace takes a place, or refuses, or returns neither if the submission must wait.
func (f *flow) claimPlace(s *submission, sender *worker) (ok bool, err error) {
	rt := f.rt
	if s.hasPlace {
		s.hasPlace = false
		f.held--
		defer f.admitWaiting()
		ok = true
	}
	switch {
	case rt.phase >= aborted || rt.phase == draining && sender == nil && !rt.drainsOn(s.callback(rt), f):
		return false, ErrClosed
	case f.refusing():
		return false, ErrStopped
	case ok || f.held < f.room:
	case !s.wait:
		rt.ledger.counts.Refused.RoomFull++
		return false, f.refusal(waggle.ErrRoomFull, len(f.inbox))
	case sender != nil && s.use() == calls:
		// A handler's Call is part of work that has begun, and as bounded as that is.
	case sender != nil && !f.leadsTo(sender.lane.stage), sender == nil && !f.drainsOnlyThrough(s.callback(rt), nil):
		return false, nil
	case f.held-f.room >= maxOverflow:
		return false, fmt.Errorf("%w: %q is full, and drains only through the work that sends to it", ErrCycle, f)
	}
	f.held++
	return true, nil
}

// awaitPlace lets go of both locks, and waits until it is worth trying again.
func (f *flow) awaitPlace(s *submission, nested bool) error {
	rt := f.rt
	rt.readClock()
	granted := make(chan struct{})
	ticket := &order.Job[chan struct{}]{Owner: granted, Target: s.target}
	if s.traits&hasTarget == 0 {
		ticket.Target = min(s.target, rt.now+policy.MinAllowance)
	}
	_, ticket.Length = s.labels.Kind()
	f.door.Push(ticket)
	f.mu.Unlock()
	changed := rt.closingDone
	if nested || rt.phase == draining {
		changed = rt.changed // a new edge may close a cycle, or Close give up
	}
	if w := s.callback(rt); w != nil {
		w.door.Store(f)
		defer w.door.Store(nil)
	}
	rt.unlock()

	suspended := s.from != nil && s.from.suspend()
	select {
	case <-granted:
	case <-changed:
	case <-s.done:
	}
	err := s.ctx.Err()
	if suspended {
		s.from.resume(nil, err == nil)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case ticket.Owner != nil:
		f.door.Remove(ticket)
	case err != nil:
		f.held--
		f.admitWaiting()
	default:
		s.hasPlace = true
	}
	return err
}

// admitWaiting hands free places to those at the door. The caller holds the flow's lock.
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

// post tells the runtime of an operation just accepted, and lets go of both locks.
func (f *flow) post(s *submission, o *op) {
	rt := f.rt
	if !f.posted {
		f.posted = rt.phase == open
		rt.posted = append(rt.posted, f)
	}
	f.mu.Unlock()
	if o.is(isNested) {
		rt.readClock()
		c := o.receiver.waiter()
		c.op, c.from = o, s.from
		rt.suspend(s.from.worker, c)
		s.suspended = true
	}
	// A worker collects the inbox when it next looks for work, and more Sends may
	// come by then. But none may be due to look, and a cycle is reported at once.
	if rt.noWorkerIsDue() || s.suspended || rt.phase != open || !f.stages[0].swept() {
		rt.readClock()
		rt.collect()
	}
	rt.unlock()
	if s.from != nil && s.from.rt != rt && s.traits&isSend == 0 {
		s.suspended = s.from.suspend()
	}
}

// vacate frees places in the room, and takes back records. Either may be none.
func (f *flow) vacate(places int, finished []*op) {
	f.mu.Lock()
	f.held -= places
	f.records.put(finished)
	f.admitWaiting()
	f.mu.Unlock()
}
