package slot

import (
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

// run plays one silent request, and returns how long it held its slot. With a
// status of zero its client leaves after lasts; otherwise it ends by itself.
func run(t *testing.T, streams *Streams, lasts time.Duration, status int) time.Duration {
	began := time.Now()
	held := make(chan time.Duration, 1)
	s := &Slot{OnRelease: func() { held <- time.Since(began) }}
	if err := s.Enter(t.Context(), waggle.NewGate(waggle.Config{Limit: 1})); err != nil {
		t.Fatal(err)
	}
	defer s.Abort()
	s.WatchForStream(streams, "class", nil)
	time.Sleep(lasts)
	if status == 0 {
		s.Abort()
	} else {
		s.SetStatus(status)
		s.Finish(nil)
	}
	return <-held
}

func TestPatienceFollowsWhatAClassTurnsOutToBe(t *testing.T) {
	const s = time.Second
	type step struct {
		times  int
		lasts  time.Duration
		status int
		held   time.Duration
	}
	for name, steps := range map[string][]step{
		"streams":                    {{1, time.Hour, 0, s}, {3, time.Hour, 0, 0}},
		"streams that time out":      {{1, time.Hour, http.StatusOK, s}, {3, time.Hour, http.StatusOK, 0}},
		"streams, some turned away":  {{1, time.Hour, 0, s}, {1, s / 10, http.StatusForbidden, 0}, {1, time.Hour, 0, 0}},
		"slow work":                  {{1, 5 * s, http.StatusOK, s}, {3, 5 * s, http.StatusOK, 5 * s}},
		"work that turns to streams": {{1, s / 2, http.StatusOK, s / 2}, {1, time.Hour, 0, 2 * s}, {strikes, time.Hour, 0, s}, {1, time.Hour, 0, 0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var streams Streams
			for i, step := range steps {
				for range step.times {
					if held := run(t, &streams, step.lasts, step.status); held != step.held {
						t.Errorf("%s, step %d: the slot was held for %v, want %v", name, i, held, step.held)
					}
				}
			}
		})
	}
}

func TestLongExportIsNoStream(t *testing.T) {
	for sent, want := range map[int64]time.Duration{bulk: 0, 60 * bulk: Patience} {
		var streams Streams
		streams.outlasted("class")
		streams.finished("class", time.Minute, sent)
		if got := streams.patience("class"); got != want {
			t.Errorf("after %d bytes in a minute the patience is %v, want %v", sent, got, want)
		}
	}
}

func TestStreamsAreBounded(t *testing.T) {
	var streams Streams
	for i := range 3 * maxClasses {
		streams.outlasted(strconv.Itoa(i))
	}
	if len(streams.classes) != maxClasses {
		t.Errorf("%d classes are remembered", len(streams.classes))
	}
}
