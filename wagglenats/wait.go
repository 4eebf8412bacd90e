package wagglenats

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// A backoff spaces out retries. Its waits double, and vary so that nodes do not retry together.
type backoff struct{ next, most time.Duration }

func (n *Node) newBackoff() backoff { return backoff{n.tick() / 2, n.config.Lease / 2} }

// wait reports false if ctx ended first.
func (b *backoff) wait(ctx context.Context) bool {
	d := b.next
	b.next = min(2*d, b.most)
	return sleep(ctx, d/2+rand.N(d/2))
}

// A signal wakes one goroutine once, however often it is notified meanwhile.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await calls ready under a lock, at least once, until it is true or ctx ends.
func await(ctx context.Context, mu *sync.Mutex, changed signal, ready func() bool) error {
	for {
		mu.Lock()
		ok := ready()
		mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
