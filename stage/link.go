package stage

import (
	"context"
	"sync"
	"weak"
)

// links are children of callers' contexts that Close can also cancel. One is
// made only when a handler asks for Done, and serves all of that caller's
// operations: one for each would pile up in a context that lives long.
type links struct {
	mu        sync.Mutex
	byDone    map[<-chan struct{}]weak.Pointer[link] // weak, as a caller may never cancel
	sweepAt   int
	cancelled bool
}

// A link is the direct parent of its ctx, so it lives as long as that does.
type link struct {
	context.Context // the caller's
	ctx             context.Context
	cancel          context.CancelFunc
}

func (ls *links) to(parent context.Context) context.Context {
	done := parent.Done()
	ls.mu.Lock()
	l := ls.byDone[done].Value()
	ls.mu.Unlock()
	if l != nil {
		return l.ctx
	}
	if parent.Err() != nil {
		return parent
	}
	l = &link{Context: parent}
	l.ctx, l.cancel = context.WithCancel(l) // calls into the parent, so not under the lock
	return ls.add(done, l)
}

func (ls *links) add(done <-chan struct{}, l *link) context.Context {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if first := ls.byDone[done].Value(); first != nil {
		l.cancel()
		return first.ctx
	}
	if len(ls.byDone) >= ls.sweepAt {
		kept := map[<-chan struct{}]weak.Pointer[link]{}
		for done, ref := range ls.byDone {
			if l := ref.Value(); l != nil && l.ctx.Err() == nil {
				kept[done] = ref
			}
		}
		ls.byDone, ls.sweepAt = kept, 2*len(kept)+64
	}
	if ls.byDone[done] = weak.Make(l); ls.cancelled {
		l.cancel()
	}
	return l.ctx
}

func (ls *links) cancelAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.cancelled = true
	for _, ref := range ls.byDone {
		if l := ref.Value(); l != nil {
			l.cancel()
		}
	}
}

// AfterFunc hides nothing of the caller's context from the context package.
func (l *link) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(l.Context, f) }
