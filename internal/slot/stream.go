package slot

import (
	"strings"
	"sync"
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

	mu      sync.Mutex
	classes map[string]*history
}

type history struct {
	patience time.Duration // zero for a class of streams
	strikes  int           // that it may still have before it is one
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

func (t *Streams) outlasted(class string) {
	t.update(class, func(h *history) {
		if h.patience = 0; h.strikes > 0 {
			h.patience, h.strikes = t.base(), h.strikes-1
		}
	})
}

func (t *Streams) answered(class string, after time.Duration) {
	if after < t.base() {
		t.update(class, func(h *history) { h.patience = max(h.patience, t.base()) })
	}
}

func (t *Streams) finished(class string, after time.Duration, sent int64) {
	if after < longestPatience {
		t.update(class, func(h *history) {
			h.patience, h.strikes = max(h.patience, t.base(), min(4*after, longestPatience)), strikes
		})
	} else if sent/bulk >= int64(after/t.base()) { // a long export, so its class is not one of streams
		t.update(class, func(h *history) { h.patience = max(h.patience, t.base()) })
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
func (s *Slot) Answered() {
	s.mu.Lock()
	w := s.watch
	s.mu.Unlock()
	if w != nil {
		w.streams.answered(w.class, time.Since(w.began))
	}
	s.Release()
}

func (s *Slot) look(w *watch) {
	exporting := s.sent.Swap(0) >= bulk && s.Limited()
	s.mu.Lock()
	watching := s.watch == w && s.Held()
	if watching && exporting {
		w.timer.Reset(w.patience)
	}
	s.mu.Unlock()
	if watching && !exporting {
		w.streams.outlasted(w.class)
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
	return w
}
