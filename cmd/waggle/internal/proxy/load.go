package proxy

import (
	"cmp"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
)

// maxBaselines bounds the classes whose times are kept for one upstream.
const maxBaselines = 256

// load is how busy an upstream is, and how much it has been found to take. The gate
// fits all upstreams as one back end, and keeps the queue. This only shares out its slots.
type load struct {
	busy      int // slots in use here
	exempt    int // of those, the ones that no crowd slows, and so need no worker
	sinceEnd  int // requests that have started since one last ended
	estimator *capacity.Estimator
	baselines map[string]*capacity.Baseline // by class
}

// A stint is a visit as an estimator sees it.
type stint struct {
	run      capacity.Run
	followed bool
	began    time.Duration
}

// start counts a slot. Only an upstream that has peers needs to learn from it.
func (l *load) start(v *visit, learn bool, now func() time.Duration) {
	l.busy++
	l.sinceEnd++
	if v.followed = learn; !learn {
		return
	}
	if l.estimator == nil {
		l.estimator = capacity.New(capacity.Config{OnDecision: func(capacity.Decision) {}})
		l.baselines = map[string]*capacity.Baseline{}
	}
	b := l.baseline(v.class)
	v.began = now()
	if l.estimator.Start(&v.run, b, b.Elapsed(), v.began); v.run.Exempt() {
		l.exempt++
	}
}

func (l *load) end(v *visit, o policy.Outcome, now func() time.Duration) {
	l.busy--
	if l.sinceEnd = 0; v.followed {
		if v.run.Exempt() {
			l.exempt--
		}
		l.estimator.End(&v.run, o, false, now())
	}
}

// baseline makes room by forgetting any class. A common one soon learns again.
func (l *load) baseline(class string) *capacity.Baseline {
	b := l.baselines[class]
	if b != nil {
		return b
	}
	for other := range l.baselines {
		if len(l.baselines) < maxBaselines {
			break
		}
		delete(l.baselines, other)
	}
	b = new(capacity.Baseline)
	l.baselines[strings.Clone(class)] = b
	return b
}

// size returns how many requests it serves at full speed, or zero if no crowd has shown that.
func (l *load) size() float64 {
	if l.estimator == nil {
		return 0
	}
	return l.estimator.Budget().Backend.Size()
}

// workers returns how many requests it serves in turn, or zero if it is not known to work so.
func (l *load) workers() int {
	if l.estimator == nil {
		return 0
	}
	return l.estimator.Budget().Backend.Workers
}

// full reports whether one more request of this class would only wait for one of its workers.
// It is given a few more than those, which keeps them fed, and shows when there are more of them.
func (l *load) full(class string) bool {
	if l.estimator == nil {
		return false
	}
	workers, b := l.estimator.Budget().Workers, l.baselines[class]
	return workers > 0 && l.busy-l.exempt >= capacity.Fed(workers) && (b == nil || !b.Exempt())
}

// stalled reports whether an upstream with no size of its own has been sent many requests since one
// ended there. Such an upstream takes what the full ones cannot, which must stop if it has hung.
func (l *load) stalled(usual float64) bool {
	return usual > 0 && l.workers() == 0 && float64(l.sinceEnd) > 4*usual
}

// fullness returns the share of its size that one more request would bring it to.
func (l *load) fullness(usual float64) float64 { return float64(l.busy+1) / cmp.Or(l.size(), usual, 1) }

// largest returns the size that an upstream is taken to have until it has shown its own, or zero if none has.
func largest(all []*upstream) (most float64) {
	for _, u := range all {
		most = max(most, u.size())
	}
	return most
}
