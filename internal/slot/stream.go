package slot

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A request that stays silent may be working, or waiting for something to send.
// Only time tells those apart, so a request that outlasts its class's patience
// is taken for a stream and loses its slot.

const (
	// Patience is how long a request of a new class may be silent.
	Patience = time.Second
	// longestPatience is the most that a class earns by finishing slowly.
	longestPatience = 30 * time.Second
	// trialLength is for how many patiences a trial may hold back its class.
	trialLength = 10
	// bulk is how much a response must bring in each patience to count as an export.
	bulk = 32 << 10
	// strikes is how many streams in a row outweigh a request that finished by itself.
	strikes = 16

	maxClasses   = 4096
	maxClassName = 256
)

// Streams remembers which classes are streams, and which finish by themselves.
// Without that, each of a thousand subscribers would keep a slot for a whole
// patience, and slow work would always pass for a stream. The zero value is ready to use.
type Streams struct {
	// Patience replaces the constant of that name, in tests.
	Patience time.Duration
	// LongestCall replaces longestPatience, if it is more, after a call that ended
	// with its first answer, as a unary one does. It is a Duration that may change.
	LongestCall atomic.Int64

	mu      sync.Mutex
	classes map[string]*history
}

type history struct {
	patience time.Duration // zero for a class of streams
	strikes  int           // that it may still have before it is one
	trial    *trial        // the last, or nil
}

// A trial is the time in which the first requests to outlast their class's patience
// may still finish, and so show that they were work. The lock of Streams guards it.
type trial struct {
	until    time.Time
	suspects int           // that have not ended
	finished bool          // a request of the class has, since the trial began
	over     chan struct{} // closed once it is settled
}

func (tr *trial) settled() bool { return tr.finished && tr.suspects == 0 }

// count changes a trial that is not yet settled.
func (tr *trial) count(suspects int, finished bool) {
	if tr == nil || tr.settled() {
		return
	}
	if tr.suspects, tr.finished = tr.suspects+suspects, tr.finished || finished; tr.settled() {
		close(tr.over)
	}
}

// Trial returns a channel that closes when the class's trial is settled, and the
// most time that it has left. The channel is nil if there is no trial. A caller
// under a limit holds back the class's next requests for that long, with no slot.
func (t *Streams) Trial(class string) (over <-chan struct{}, left time.Duration) {
	t.update(class, func(h *history) {
		if tr := h.trial; tr != nil && !tr.settled() {
			if left = time.Until(tr.until); left > 0 {
				over = tr.over
			}
		}
	})
	return over, left
}

func (t *Streams) base() time.Duration {
	if t.Patience > 0 {
		return t.Patience
	}
	return Patience
}

// update changes a class's history, and returns its patience.
func (t *Streams) update(class string, change func(*history)) time.Duration {
	class = class[:min(len(class), maxClassName)]
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.classes[class]
	if h == nil {
		if t.classes == nil {
			t.classes = map[string]*history{}
		}
		for old := range t.classes {
			if len(t.classes) < maxClasses {
				break
			}
			delete(t.classes, old)
		}
		h = &history{patience: t.base()}
		t.classes[strings.Clone(class)] = h
	}
	change(h)
	return h.patience
}

func (t *Streams) patience(class string) time.Duration { return t.update(class, func(*history) {}) }

// outlasted returns the trial in which the request is a suspect until it ends.
func (t *Streams) outlasted(class string) (joined *trial) {
	t.update(class, func(h *history) {
		if h.patience = 0; h.strikes > 0 {
			h.patience, h.strikes = t.base(), h.strikes-1
		}
		// A class in which nothing finishes is tried only once.
		if tr := h.trial; tr == nil || tr.settled() || tr.finished && time.Now().After(tr.until) {
			h.trial = &trial{until: time.Now().Add(trialLength * t.base()), over: make(chan struct{})}
		}
		joined = h.trial
		joined.count(1, false)
	})
	return joined
}

func (t *Streams) answered(class string, after time.Duration) {
	if after < t.base() {
		t.update(class, func(h *history) { h.patience = max(h.patience, t.base()) })
	}
}

// finished learns from a request that ended by itself, having sent so many bytes.
func (w *watch) finished(sent int64) {
	t, after, longest := w.streams, time.Since(w.began), longestPatience
	if answered := w.answered.Load(); answered > 0 && after-time.Duration(answered) < t.base() {
		longest = max(longest, time.Duration(t.LongestCall.Load()))
	}
	if after < longest {
		t.update(w.class, func(h *history) {
			h.patience, h.strikes = max(h.patience, t.base(), min(4*after, longest)), strikes
			h.trial.count(0, true)
		})
	} else if sent/bulk >= int64(after/t.base()) { // a long export, so its class is not one of streams
		t.update(w.class, func(h *history) { h.patience = max(h.patience, t.base()) })
	}
}

// A watch times one request against its class's patience. Its Slot's lock guards it.
type watch struct {
	streams  *Streams
	class    string
	began    time.Time
	patience time.Duration
	timer    *time.Timer
	onStream func()
	trial    *trial       // in which the request is a suspect
	answered atomic.Int64 // how long the first answer took
}

// WatchForStream detaches the slot if the request turns out to be a stream, and
// then calls onStream, which may be nil. Under a limit, a response that comes in
// bulk is an export and keeps its slot: see Sent. Only the first call counts.
func (s *Slot) WatchForStream(streams *Streams, class string, onStream func()) {
	s.mu.Lock()
	if s.watch != nil || !s.Held() {
		s.mu.Unlock()
		return
	}
	w := &watch{streams: streams, class: class, began: time.Now(), patience: streams.patience(class), onStream: onStream}
	s.sent.Store(0)
	if s.watch = w; w.patience > 0 {
		w.timer = time.AfterFunc(w.patience, func() { s.look(w) })
	}
	s.mu.Unlock()
	if w.patience == 0 {
		s.becomeStream(w)
	}
}

// Sent counts bytes of the response.
func (s *Slot) Sent(n int) { s.sent.Add(int64(n)) }

// Answered releases the slot of a call that has sent its first answer, which is
// all the work that can be seen. A prompt answer shows that its class is not silent.
// Only the first call counts.
func (s *Slot) Answered() {
	if s.answered.Swap(true) {
		return
	}
	s.mu.Lock()
	w := s.watch
	s.mu.Unlock()
	if w != nil {
		after := time.Since(w.began)
		w.answered.Store(int64(max(after, 1)))
		w.streams.answered(w.class, after)
	}
	s.Release()
}

func (s *Slot) look(w *watch) {
	exporting := s.sent.Swap(0) >= bulk && s.Limited()
	s.mu.Lock()
	watching := s.watch == w && s.Held()
	if watching && exporting {
		w.timer.Reset(w.patience)
	} else if watching {
		w.trial = w.streams.outlasted(w.class)
	}
	s.mu.Unlock()
	if watching && !exporting {
		s.becomeStream(w)
	}
}

func (s *Slot) becomeStream(w *watch) {
	if s.Detach() && w.onStream != nil {
		w.onStream()
	}
}

// stopWatch ends the watch and returns it, or nil if there is none.
func (s *Slot) stopWatch() *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watch
	if s.watch = nil; w != nil && w.timer != nil {
		w.timer.Stop()
	}
	if w != nil && w.trial != nil {
		w.streams.mu.Lock()
		defer w.streams.mu.Unlock()
		w.trial.count(-1, false)
	}
	return w
}
