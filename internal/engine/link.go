package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"weak"
)

// links are children of callers' contexts that Close can also cancel. One is
// made only when a handler asks for Done, and serves all the contexts that have
// one Done channel: one for each would pile up in a context that lives long.
type links struct {
	mu      sync.Mutex                             // never held around a call to a context
	byDone  map[<-chan struct{}]weak.Pointer[link] // weak, as a caller may never cancel
	sweepAt int
}

// A link is the direct parent of its ctx, so it lives as long as that does.
type link struct {
	context.Context // what ends it
	ctx             context.Context
	cancel          context.CancelCauseFunc
}

// AfterFunc hides nothing of the caller's context from package context.
func (l *link) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(l.Context, f) }

// to returns a link that ends when parent or life does.
func (ls *links) to(parent, life context.Context) *link {
	switch {
	case parent.Err() != nil:
		return &link{ctx: parent}
	case life.Err() != nil:
		return &link{ctx: life}
	}
	done := parent.Done()
	ls.mu.Lock()
	l := ls.byDone[done].Value()
	ls.mu.Unlock()
	if l != nil {
		return l
	}
	l = &link{Context: ownerOfDone(parent)}
	l.ctx, l.cancel = context.WithCancelCause(l)
	first := ls.add(done, l)
	if first != l || life.Err() != nil { // cancelAll may have missed it
		l.cancel(ErrClosed)
	}
	return first
}

// add returns the link for done, which is l unless another came first.
func (ls *links) add(done <-chan struct{}, l *link) *link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if first := ls.byDone[done].Value(); first != nil {
		return first
	}
	if len(ls.byDone) >= ls.sweepAt {
		kept := map[<-chan struct{}]weak.Pointer[link]{}
		for done, ref := range ls.byDone {
			if !isClosed(done) && ref.Value() != nil {
				kept[done] = ref
			}
		}
		ls.byDone, ls.sweepAt = kept, 2*len(kept)+64
	}
	ls.byDone[done] = weak.Make(l)
	return l
}

// cancelAll follows the end of the runtime's life.
func (ls *links) cancelAll() {
	ls.mu.Lock()
	all := slices.Collect(maps.Values(ls.byDone))
	ls.mu.Unlock()
	for _, ref := range all {
		if l := ref.Value(); l != nil {
			l.cancel(ErrClosed)
		}
	}
}

// ownerOfDone returns the ancestor that made ctx's Done channel, or ctx if
// package context did not make it. A link to that ancestor keeps none of the
// values that its first user added.
func ownerOfDone(ctx context.Context) context.Context {
	if owner, ok := ctx.Value(cancelKey).(context.Context); ok && owner.Done() == ctx.Done() {
		return owner
	}
	return ctx
}

// cancelKey is the key by which package context asks a context for the one that
// cancels it. It is not exported, so we note what context.Cause asks for.
var cancelKey = func() any {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	r := &keyRecorder{Context: ended}
	_ = context.Cause(r)
	return r.key
}()

type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}
