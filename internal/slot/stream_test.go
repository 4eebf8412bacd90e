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
		t.Error(err)
		return 0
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
		(&watch{streams: &streams, class: "class", began: time.Now().Add(-time.Minute)}).finished(sent)
		if got := streams.patience("class"); got != want {
			t.Errorf("after %d bytes in a minute the patience is %v, want %v", sent, got, want)
		}
	}
}

func TestTrialLastsUntilEverySuspectHasEnded(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct{ first, second, want time.Duration }{
		"work":    {3 * s, 5 * s, 5 * s},
		"streams": {time.Hour, time.Hour, (1 + trialLength) * s},
	} {
		synctest.Test(t, func(t *testing.T) {
			var streams Streams
			began := time.Now()
			go run(t, &streams, c.first, http.StatusOK)
			go run(t, &streams, c.second, http.StatusOK)
			time.Sleep(2 * s)
			over, left := streams.Trial("class")
			select {
			case <-over:
			case <-time.After(left):
			}
			if got := time.Since(began); got != c.want {
				t.Errorf("%s: the trial ended after %v, want %v", name, got, c.want)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestClassInWhichNothingFinishesIsTriedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var streams Streams
		run(t, &streams, time.Second/2, http.StatusOK) // which earns it strikes
		run(t, &streams, time.Hour, 0)
		run(t, &streams, 2*time.Second, 0)
		if over, _ := streams.Trial("class"); over != nil {
			t.Error("it is on trial again")
		}
	})
}

func TestLongCallIsWorkIfItEndsWithItsFirstAnswer(t *testing.T) {
	for after, want := range map[time.Duration]time.Duration{0: 4 * time.Minute, time.Minute: 0} {
		synctest.Test(t, func(t *testing.T) {
			streams, s := Streams{}, new(Slot)
			streams.LongestCall.Store(int64(5 * time.Minute))
			if err := s.Enter(t.Context(), waggle.NewGate(waggle.Config{Limit: 1})); err != nil {
				t.Fatal(err)
			}
			s.WatchForStream(&streams, "class", nil)
			time.Sleep(time.Minute)
			s.Answered()
			time.Sleep(after)
			s.Answered()
			s.Finish(nil)
			if got := streams.patience("class"); got != want {
				t.Errorf("ending %v after its answer, it earned %v, want %v", after, got, want)
			}
		})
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
