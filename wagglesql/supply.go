package wagglesql

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlslot"
)

// stallTime is how long nothing starts or ends before the default size is raised.
const stallTime = 50 * time.Millisecond

// A supply tells the gate how many callers of one sql.DB may run.
//
// If the user gave a cap or a Limit, that is the number. Otherwise database/sql
// would allow any number, so the default size must never make a program wait for
// itself. It therefore leaves out the holders that may ask for a second connection,
// but only up to as many again, or a burst of them would exhaust the server. Past
// that it grows by one when every holder is idle, or when some are and nothing
// moves: the rest may be blocked on a lock that an idle holder has.
type supply struct {
	gate        *waggle.Gate
	limit       int // the gate's Config.Limit, or zero
	defaultSize int

	cap       atomic.Int64       // the user's, or zero; written under mu
	uncounted atomic.Int64       // transactions, Conns, and holders that are in their own code
	idle      atomic.Int64       // holders that are in their own code, as the gate was told
	countIdle func(change int64) // addIdle, bound once to save an allocation for each slot

	mu       sync.Mutex
	callers  int // that wait in the gate or hold a slot
	extra    int // slots added because of stalls
	supplied int
	moved    bool        // a caller has left since the timer last fired
	timer    *time.Timer // runs while there are more callers than slots
	closed   bool
}

func newSupply(gate *waggle.Gate) *supply {
	s := &supply{gate: gate, defaultSize: min(sqlslot.DefaultSize(gate), maxCap)}
	s.countIdle = s.addIdle
	s.limit, _, _ = gate.Settings()
	s.setCap(0)
	return s
}

func (s *supply) userCap() int { return int(s.cap.Load()) }

// bound returns the most connections that may be open, or zero if the user set no bound.
func (s *supply) bound() int {
	if n := s.userCap(); n > 0 && (s.limit == 0 || n < s.limit) {
		return n
	}
	return s.limit
}

// size returns how many connections are dialled without asking the gate.
func (s *supply) size() int { return cmp.Or(s.bound(), s.defaultSize) }

func (s *supply) setCap(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cap.Store(int64(n))
	s.updateLocked()
}

// update adds n to the callers, and recounts the slots.
func (s *supply) update(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callers += n
	s.updateLocked()
}

func (s *supply) addIdle(change int64) {
	if s.idle.Add(change) >= 2*int64(s.defaultSize) && change > 0 {
		s.update(0)
	}
}

// leave counts a caller out. It never adds a slot, because a holder that has just
// finished a statement is uncounted for a moment, and is about to free its own.
func (s *supply) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callers--
	s.extra, s.moved = max(s.extra-1, 0), true
	s.supplyLocked(min(s.supplied, s.slotsLocked()))
}

func (s *supply) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.updateLocked()
}

func (s *supply) slotsLocked() int {
	if s.closed {
		return 0
	}
	if s.bound() > 0 || s.callers <= s.defaultSize {
		return min(s.size(), maxCap)
	}
	if _, _, shadow := s.gate.Settings(); shadow {
		return s.callers
	}
	return max(s.defaultSize+min(int(s.uncounted.Load()), s.defaultSize)+s.extra, int(s.idle.Load())+1)
}

func (s *supply) updateLocked() {
	s.supplyLocked(s.slotsLocked())
}

func (s *supply) supplyLocked(slots int) {
	if slots != s.supplied {
		s.gate.Supply(slots - s.supplied)
		s.supplied = slots
	}
	if s.timer == nil && s.holdsBackLocked() {
		s.moved, s.timer = false, time.AfterFunc(stallTime, s.checkStall)
	}
}

// holdsBackLocked reports whether the default size is making callers wait.
func (s *supply) holdsBackLocked() bool {
	return s.callers > s.supplied && s.bound() == 0 && !s.closed
}

func (s *supply) checkStall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.moved && s.holdsBackLocked() && s.idle.Load() > 0 {
		s.extra++
	}
	s.timer = nil
	s.updateLocked()
}
