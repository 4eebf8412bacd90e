package proxy

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// breaksToFail is how many requests in a row must break. One alone may have only itself to blame.
	breaksToFail = 3
	// maxDoubling is of the time for which a failed upstream is avoided.
	maxDoubling = 4
	// warnEvery spaces the lines of one kind about one upstream.
	warnEvery = 10 * time.Second
)

// A condition is whether an upstream has failed, and what the log knows of that.
type condition struct {
	rest time.Duration
	log  *slog.Logger

	breaks   atomic.Int64 // requests since the last answer
	failures atomic.Int64 // zero unless it has failed, and one more for each trial; written under mu

	mu               sync.Mutex
	retryAt          time.Time
	failedAt, toldAt time.Time // the log's last lines on a failure, and on broken requests
	untold           int       // requests that broke since toldAt
	warned           bool      // the log takes it to be down
}

func (u *upstream) answered() {
	if u.breaks.Load() == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.breaks.Store(0)
	u.failures.Store(0)
	if u.warned {
		u.warned = false
		u.log.Info("upstream is answering again", "upstream", u.name)
	}
}

// broke takes in a request that got no answer, or only part of one.
func (u *upstream) broke(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	_, unreachable := errors.AsType[*dialError](err)
	if (u.breaks.Add(1) >= breaksToFail || unreachable) && u.failures.CompareAndSwap(0, 1) {
		u.retryAt = now.Add(u.rest)
	}
	switch {
	case u.warned:
	case u.failures.Load() > 0 && now.Sub(u.failedAt) >= warnEvery:
		u.warned, u.failedAt = true, now
		u.log.Warn("upstream failed", "upstream", u.name, "error", err)
	case now.Sub(u.toldAt) >= warnEvery:
		u.log.Warn("upstream broke off requests", "upstream", u.name, "requests", u.untold+1, "error", err)
		u.toldAt, u.untold = now, 0
	default:
		u.untold++
	}
}

// due reports whether a failed upstream gets this request as a trial. It then
// gets no other for twice as long as last time, unless it answers.
func (u *upstream) due() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	now, failures := time.Now(), u.failures.Load()
	if failures == 0 || now.Before(u.retryAt) || !u.failures.CompareAndSwap(failures, failures+1) {
		return false
	}
	u.retryAt = now.Add(u.rest << min(failures, maxDoubling))
	return true
}
