package waggle

import (
	"context"

	"github.com/waggle/waggle/internal/work"
)

// A tracedContext is the parent of a permit that a Tracer follows.
type tracedContext struct {
	context.Context
	end func(error)
	err error // guarded by the gate's lock until the permit has left
}

// tracedEnter is enter, and tells the Tracer how the wait ended.
func (g *Gate) tracedEnter(ctx context.Context, e *entrant) (*Permit, error) {
	e.traced = true
	p, err := g.enter(ctx, e)
	v := Visit{Source: g.journal.Source, Ran: err == nil}
	if v.Class, _ = work.From(ctx).Kind(); e.seat != nil {
		v.Waited = g.clock.Now() - e.arrived
	}
	switch ctx, end := g.tracer.Trace(ctx, v); {
	case end == nil:
	case err != nil:
		end(err)
	default:
		p.parent, p.traced = &tracedContext{Context: ctx, end: end}, true
	}
	return p, err
}
