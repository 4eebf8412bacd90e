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
)

// LikelyCause ends the error of work that gave up waiting for a connection.
const LikelyCause = "the likely cause is a second query inside a transaction or a loop over rows, " +
	"rows that are never closed, or a transaction that is never ended"

const (
	// The gate hears of this many calls one by one. After that the holder counts
	// as busy until it has made no call for a whole pause, so that a row costs no lock.
	exactCalls = 64
	pause      = time.Millisecond

	// minOverhead is the least time around the work that can spoil a measurement.
	minOverhead = time.Millisecond
)

// A Slot is held for as long as a connection is in use. Its holder starts out
// busy, and its methods are not for concurrent use.
type Slot struct {
	lease *waggle.Lease

	taken               time.Time
	connected, finished time.Duration // since taken

	calls int // since the gate last began to hear of each

	// Once there is a stream of calls, the watch reads these.
	streaming atomic.Bool
	steps     atomic.Uint64 // twice the calls, plus one during a call
	watch     *time.Timer
	seen      atomic.Uint64 // steps at the watch's last look
}

// Take waits for a slot. The class is the one that ctx names, or else class().
func Take(ctx context.Context, gate *waggle.Gate, class func() string) (*Slot, error) {
	if waggle.From(ctx).Class == "" {
		ctx = waggle.With(ctx, waggle.Work{Class: class()})
	}
	lease, err := gate.Lease(ctx)
	switch {
	case errors.Is(err, waggle.ErrStalled):
		return nil, fmt.Errorf("%w (every connection is held: %s)", err, LikelyCause)
	case errors.Is(err, waggle.ErrWaitedTooLong):
		return nil, fmt.Errorf("%w (unless the database is busy, %s)", err, LikelyCause)
	case err != nil:
		return nil, err
	}
	s := &Slot{lease: lease, taken: time.Now()}
	s.steps.Store(1)
	return s, nil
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
	s.lease.SetIdle(false)
	if s.calls++; s.calls < exactCalls {
		return
	}
	s.calls = 0
	if s.watch == nil {
		s.watch = time.AfterFunc(time.Hour, s.look)
	}
	s.seen.Store(steps)
	s.streaming.Store(true)
	s.watch.Reset(pause)
}

// Idle says that the holder is back in its own code, where it may wait for another slot.
func (s *Slot) Idle() {
	if s.steps.Load()%2 == 0 {
		return
	}
	if s.steps.Add(1); !s.streaming.Load() {
		s.lease.SetIdle(true)
	}
}

// look ends a stream that has paused. If the holder resumes meanwhile, it is
// taken for idle during one call, which is harmless; the reverse could hang.
func (s *Slot) look() {
	if !s.streaming.Load() {
		return
	}
	if steps := s.steps.Load(); s.seen.Swap(steps) != steps || steps%2 == 1 {
		s.watch.Reset(pause)
		return
	}
	s.lease.SetIdle(true)
	s.streaming.Store(false)
}

// Note takes the result of a call. Work that failed would have taken at least as long.
func (s *Slot) Note(err error) { s.lease.SetError(err) }

// Void says that this use teaches its class nothing.
func (s *Slot) Void() { s.lease.IgnoreLength() }

// Leave frees the slot. A use that was mostly not the work teaches nothing.
func (s *Slot) Leave() {
	if s.watch != nil {
		s.streaming.Store(false)
		s.watch.Stop()
	}
	if s.connected > minOverhead || s.finished > 0 {
		held := time.Since(s.taken)
		work := cmp.Or(s.finished, held) - s.connected
		if held-work > max(work, minOverhead) {
			s.Void()
		}
	}
	s.lease.Leave()
}
