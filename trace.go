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

// trace tells the Tracer that e's wait has ended, with the permit p or with err.
func (g *Gate) trace(ctx context.Context, e *entrant, p *Permit, err error) {
	class, _ := work.From(ctx).Kind()
	ctx, end := g.tracer.Trace(ctx, Visit{Source: g.journal.Source, Class: class, Waited: e.waited, Ran: err == nil})
	switch {
	case end == nil:
	case err != nil:
		end(err)
	default:
		p.parent, p.traced = &tracedContext{Context: ctx, end: end}, true
	}
}
