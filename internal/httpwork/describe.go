package httpwork

import (
	"cmp"
	"context"
	"net/http"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/wire"
)

// A Describer applies the settings that every HTTP adapter has. C is what the
// user's functions take: a request, or a router's context.
type Describer[C any] struct {
	Classify func(C) waggle.Work
	Bypass   func(C) bool
	Trusted  wire.Peers

	probes Probes
}

// Skip returns nil if a request needs a slot. Otherwise it returns a function to
// call once the request has been served.
func (d *Describer[C]) Skip(c C, route Route) (done func()) {
	switch {
	case route.Probe && d.probes.Enter():
		return d.probes.Leave
	case route.Bypass || d.Bypass != nil && d.Bypass(c):
		return func() {}
	}
	return nil
}

// A Description is what is known of a request, apart from the request's own [Features].
type Description struct {
	Context context.Context // the request's, with any timeout that a trusted peer asked for
	Work    waggle.Work
	Class   Class // has no name yet, unless the user gave one
}

// Describe joins what Classify, earlier middleware, the route and a trusted peer say of r.
func (d *Describer[C]) Describe(c C, r *http.Request, route Route) Description {
	var work waggle.Work
	if d.Classify != nil {
		work = d.Classify(c)
	}
	ctx := r.Context()
	given := waggle.From(ctx)
	within, timeout := Asked(r, d.Trusted)
	work.Within = wire.Tighter(cmp.Or(work.Within, route.Within), within)
	work.Features = cmp.Or(work.Features, given.Features)
	if timeout > 0 {
		// A router's error handler still uses the context after the gate is done with it.
		// The server releases it, by ending its parent.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		_ = cancel
	}
	return Description{ctx, work, Class{Name: cmp.Or(work.Class, given.Class)}}
}
