package work

import (
	"context"
	"time"
)

// A Route is what a proxy's user allows the requests of one route, whatever their classes.
// Like a class, it applies only at the first gate.
type Route struct {
	Quota   string        // the key of the gate's ClassLimits that they share; empty for each one's class
	MaxWait time.Duration // the longest that one waits to enter; zero for the gate's own rule
}

// SetRoute gives r to the work in ctx, which With has just returned and nobody else has seen.
func SetRoute(ctx context.Context, r *Route) { From(ctx).own.Route = r }

// Route returns what is allowed to the work's route, or nil.
func (v View) Route() *Route {
	if v.own == nil {
		return nil
	}
	return v.own.Route
}
