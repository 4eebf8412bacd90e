// Package sqlslot is what the SQL adapters share: a gate's slot for one use of
// a connection, and the class of that use.
package sqlslot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/slot"
)

// UsualSize is about as many connections as a database should get from one process.
const UsualSize = 32

// DefaultSize returns the size of a pool that has no cap of its own: the gate's
// Limit if it has one, or else 32, or its Level or MinLevel if that is higher.
func DefaultSize(gate *waggle.Gate) int {
	limit, level, _ := gate.Settings()
	return cmp.Or(limit, max(UsualSize, level))
}

// LikelyCause ends the error of work that gave up waiting for a connection.
const LikelyCause = "the likely cause is a second query inside a transaction or a loop over rows, " +
	"rows that are never closed, or a transaction that is never ended"

const (
	// Telling the gate of a call takes its lock, which is too dear for every row of
	// a large result. So after exactCalls calls the holder counts as busy throughout,
	// until a timer finds that it has made no call for a whole pause.
	exactCalls = 64
	pause      = time.Millisecond

	// minOverhead is the least time outside the work, such as dialling, for which a
	// measurement is discarded.
	minOverhead = time.Millisecond
)

// A Slot is held for as long as a connection is in use. Its holder starts out
// busy, and its methods are not for concurrent use.
type Slot struct {
	held   slot.Slot
	onIdle func(change int64)

	taken               time.Time
	connected, finished time.Duration // since taken

	calls int // since the slot was taken, or last stopped streaming

	// These are shared with the timer.
	state     atomic.Int32 // as onIdle was last told
	streaming atomic.Bool
	steps     atomic.Uint64 // twice the calls, plus one during a call
	timer     *time.Timer
	seen      atomic.Uint64 // steps when the timer last fired
}

// The states of a Slot.
const (
	busy = iota
	idle
	left
)

// Take waits for a slot. The class is the one that ctx names, or else class().
// The features go before any that ctx has.
func Take(ctx context.Context, gate *waggle.Gate, class func() string, features string) (*Slot, error) {
	given, work := waggle.From(ctx), waggle.Work{Features: features}
	if given.Class == "" {
		work.Class = class()
	}
	if features != "" && given.Features != "" {
		work.Features += "&" + given.Features
	}
	if work != (waggle.Work{}) {
		ctx = waggle.With(ctx, work)
	}
	s := new(Slot)
	switch err := s.held.Lease(ctx, gate); {
	case errors.Is(err, waggle.ErrStalled):
		return nil, fmt.Errorf("%w (every connection is held: %s)", err, LikelyCause)
	case errors.Is(err, waggle.ErrWaitedTooLong):
		return nil, fmt.Errorf("%w (unless the database is busy, %s)", err, LikelyCause)
	case err != nil:
		return nil, err
	}
	s.taken = time.Now()
	s.steps.Store(1)
	return s, nil
}

// CountIdle has f called with 1 when the holder becomes idle, and with -1 when it
// is busy again or leaves. The holder must be busy now.
func (s *Slot) CountIdle(f func(change int64)) { s.onIdle = f }

func (s *Slot) setIdle(on bool) {
	s.held.SetIdle(on)
	switch {
	case s.onIdle == nil:
	case on && s.state.CompareAndSwap(busy, idle):
		s.onIdle(1)
	case !on && s.state.CompareAndSwap(idle, busy):
		s.onIdle(-1)
	}
}

// Connected marks the start of the work, after any dialling.
func (s *Slot) Connected() { s.connected = time.Since(s.taken) }

// Finished marks the end of the work, for a holder that may keep the connection longer.
func (s *Slot) Finished() { s.finished = time.Since(s.taken) }

// Busy says that the holder is calling the database.
func (s *Slot) Busy() {
	if s.steps.Load()%2 == 1 {
		return
	}
	steps := s.steps.Add(1)
	if s.streaming.Load() {
		return
	}
	s.setIdle(false)
	if s.calls++; s.calls < exactCalls {
		return
	}
	s.calls = 0
	if s.timer == nil {
		s.timer = time.AfterFunc(time.Hour, s.checkPause)
	}
	s.seen.Store(steps)
	s.streaming.Store(true)
	s.timer.Reset(pause)
}

// Idle says that the holder is back in its own code, where it may wait for another slot.
func (s *Slot) Idle() {
	if s.steps.Load()%2 == 0 {
		return
	}
	if s.steps.Add(1); !s.streaming.Load() {
		s.setIdle(true)
	}
}

// checkPause reports a streaming holder as idle once its calls have stopped. If it
// resumes at that moment, it counts as idle for one call, which is harmless. An idle
// holder that counted as busy could make its own second query wait for ever.
func (s *Slot) checkPause() {
	if !s.streaming.Load() {
		return
	}
	if steps := s.steps.Load(); s.seen.Swap(steps) != steps || steps%2 == 1 {
		s.timer.Reset(pause)
		return
	}
	s.setIdle(true)
	s.streaming.Store(false)
}

// SetError records a call's error, if it is not nil. See [waggle.Permit.SetError].
func (s *Slot) SetError(err error) { s.held.SetError(err) }

// IgnoreLength keeps this use out of its class's learned length.
func (s *Slot) IgnoreLength() { s.held.IgnoreLength() }

// Waited returns how long Take waited.
func (s *Slot) Waited() time.Duration { return s.held.Waited() }

// Leave frees the slot. If most of its time went on dialling, or came after
// Finished, the use is not measured.
func (s *Slot) Leave() {
	if s.timer != nil {
		s.streaming.Store(false)
		s.timer.Stop()
	}
	if s.connected > minOverhead || s.finished > 0 {
		held := time.Since(s.taken)
		work := cmp.Or(s.finished, held) - s.connected
		if held-work > max(work, minOverhead) {
			s.IgnoreLength()
		}
	}
	if s.state.Swap(left) == idle {
		s.onIdle(-1)
	}
	s.held.Release()
}
