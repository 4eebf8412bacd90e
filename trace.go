package waggle

import (
	"context"
	"time"

	"github.com/waggle/waggle/internal/work"
)

// A Tracer is told of each piece of work as its wait ends. It is called under no
// lock, and from many goroutines.
type Tracer interface {
	// Trace returns the context for the work, derived from ctx, and a function
	// to call with its outcome. That may be nil, for work that is not traced.
	Trace(ctx context.Context, v Visit) (_ context.Context, end func(error))
}

// A Visit is one piece of work at a gate, in a flow, or at one of that flow's stages.
type Visit struct {
	Source string // the gate's or the runtime's name
	Flow   string // its stages, as "parse -> save"; set only as work enters a flow
	Stage  string // set only at a stage
	Class  string
	Waited time.Duration // until now
	Ran    bool          // false if the wait ended with an error
	Batch  int           // how many operations share its call to a Batch handler
}

// A tracedContext is the parent of a permit that a Tracer follows.
type tracedContext struct {
	context.Context
	end func(error)
	err error // guarded by the gate's lock until the permit has left
}

// tracedEnter is enter, and tells the Tracer how the wait ended.
func (g *Gate) tracedEnter(ctx context.Context, e *arrival) (*Permit, error) {
	e.traced = true
	p, err := g.enter(ctx, e)
	labels := work.From(ctx)
	class, _ := labels.Kind()
	v := Visit{Source: g.journal.Source, Class: work.Masked(class, g.maskerOf(labels)), Ran: err == nil}
	if e.job != nil {
		v.Waited = g.clock.Now() - e.arrived
	}
	returned := false
	defer func() {
		if !returned && p != nil { // the caller will never have it to Leave
			p.leave(panicked)
		}
	}()
	ctx, end := g.tracer.Trace(ctx, v)
	switch returned = true; {
	case end == nil:
	case err != nil:
		end(err)
	default:
		p.parent, p.traced = &tracedContext{Context: ctx, end: end}, true
	}
	return p, err
}
