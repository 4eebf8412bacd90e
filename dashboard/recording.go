package dashboard

import (
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/series"
)

// A Recording is a source together with its last hour. Give it to [Handler] in place of the source.
type Recording struct {
	source waggle.Source

	mu      sync.Mutex
	always  bool // a goroutine takes the snapshots, and not the pages that ask
	sampler sampler
	history history
	expiry  *time.Timer // frees the history once nothing adds to it
}

// Record takes a snapshot of source each second until ctx ends, so that a page that
// is opened after an incident can show it. The memory that it keeps is bounded.
func Record(ctx context.Context, source waggle.Source) *Recording {
	series.CheckSources([]waggle.Source{source})
	r := &Recording{source: source, always: true}
	r.sampleLocked()
	go r.run(ctx)
	return r
}

// Stats returns the source's snapshot.
func (r *Recording) Stats() waggle.Stats { return r.source.Stats() }

func (r *Recording) run(ctx context.Context) {
	for running := true; running; {
		select {
		case <-time.After(time.Until(time.Now().Truncate(time.Second).Add(time.Second))): // so that all sources line up
		case <-ctx.Done():
			running = false
		}
		r.mu.Lock()
		if r.always = running; running {
			r.sampleLocked()
		}
		r.mu.Unlock()
	}
}

func (r *Recording) sampleLocked() {
	now := millisOf(time.Now())
	if f := r.sampler.sample(r.source.Stats(), now); f != nil {
		r.history.add(f, r.sampler.classes)
	}
}

// interval is the least time between the snapshots that pages cause, however many are
// open. It is just under the second at which a page asks.
const interval millis = 900

func (r *Recording) report(q question) sourceReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	if since := millisOf(time.Now()) - r.sampler.at; !r.always && (since >= interval || since < 0) {
		r.sampleLocked()
		if r.expiry != nil {
			r.expiry.Stop()
		}
		r.expiry = time.AfterFunc(time.Duration(kept)*time.Millisecond, r.forget)
	}
	return r.describeLocked(q)
}

func (r *Recording) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if millisOf(time.Now())-r.sampler.at >= kept {
		r.sampler, r.history = sampler{}, history{}
	}
}
