package main

import (
	"context"
	"sync"
	"time"
)

// A backend is workers that sleep, behind a first-come queue.
type backend chan struct{}

// work reports whether it got a worker before ctx ended. A worker heeds no caller.
func (b backend) work(ctx context.Context, length time.Duration) bool {
	select {
	case b <- struct{}{}:
		time.Sleep(length)
		<-b
		return true
	case <-ctx.Done():
		return false
	}
}

// freeze takes every worker for a while.
func (b backend) freeze(ctx context.Context, length time.Duration) {
	var frozen sync.WaitGroup
	for range cap(b) {
		frozen.Go(func() { b.work(ctx, length) })
	}
	frozen.Wait()
}

// A ledger counts how often each request had some effect.
type ledger struct {
	mu     sync.Mutex
	counts map[int]int
}

func (l *ledger) add(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts == nil {
		l.counts = map[int]int{}
	}
	l.counts[id]++
}

// take returns the counts, and starts again.
func (l *ledger) take() map[int]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := l.counts
	l.counts = nil
	return counts
}
