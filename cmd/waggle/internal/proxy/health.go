package proxy

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// breaksToFail is how many requests in a row must break. A single one may be a bad request.
	breaksToFail = 3
	// maxDoubling is how often the backoff may double.
	maxDoubling = 4
	// warnEvery spaces the lines of one kind about one upstream.
	warnEvery = 10 * time.Second
)

// health is whether an upstream has failed, and what has been logged about that.
type health struct {
	backoff time.Duration // for which it is first avoided
	log     *slog.Logger

	breaks   atomic.Int64 // broken requests since the last answer
	failures atomic.Int64 // zero unless it has failed, and one more for each trial; written under mu

	mu                 sync.Mutex
	retryAt            time.Time
	failedAt, loggedAt time.Time // the log's last lines on a failure, and on broken requests
	unlogged           int       // requests that broke since loggedAt
	warned             bool      // its failure was logged, so its recovery will be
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

// broke records a request that got no answer, or only part of one.
func (u *upstream) broke(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	_, unreachable := errors.AsType[*dialError](err)
	if (u.breaks.Add(1) >= breaksToFail || unreachable) && u.failures.CompareAndSwap(0, 1) {
		u.retryAt = now.Add(u.backoff)
	}
	switch {
	case u.warned:
	case u.failures.Load() > 0 && now.Sub(u.failedAt) >= warnEvery:
		u.warned, u.failedAt = true, now
		u.log.Warn("upstream failed", "upstream", u.name, "error", err)
	case now.Sub(u.loggedAt) >= warnEvery:
		u.log.Warn("upstream broke off requests", "upstream", u.name, "requests", u.unlogged+1, "error", err)
		u.loggedAt, u.unlogged = now, 0
	default:
		u.unlogged++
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
	u.retryAt = now.Add(u.backoff << min(failures, maxDoubling))
	return true
}
