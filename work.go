package waggle

import (
	"context"
	"time"

	"github.com/waggle/waggle/internal/work"
)

// Work describes a piece of work. Every field is optional.
//
// Class, Features and Length apply only to the first gate or flow that the context
// enters, so that one route's queries do not become one class. The rest passes
// on to nested work.
type Work struct {
	// Class names a kind of work whose length is learned. A gate or stage
	// remembers the 4,096 most used classes, by the first 256 bytes of the name.
	Class string

	// Features are whatever may explain the work's length, in the form of a URL's
	// query, such as "kind=export&rows=5000". A gate finds which keys do, and learns
	// a length for each value, or for each power of two of a number. It reads the first
	// 32 keys in 2,048 bytes, and shows no value anywhere. Stages ignore features.
	Features string

	// Within sets the target, counting from the call to With. It can only
	// tighten an inherited target. With no target, work gets four times its
	// length, and no less than 10 ms. An earlier deadline replaces either.
	// Under a gate's permit, even that default passes to other gates and to Calls.
	Within time.Duration

	// Length is the expected service time, for a caller who knows it better
	// than the class does.
	Length time.Duration

	// Weight is how much this work's tardiness matters, from 1e-6 to 1e6; zero
	// means 1. Late work of weight 3 goes before late work under 3 times shorter.
	Weight float64

	// Tenant says whose work this is. Tenants that wait share service time
	// evenly, and do not share a batch.
	Tenant string
}

// With returns a context that carries w. Fields left zero keep what ctx has.
func With(ctx context.Context, w Work) context.Context {
	ctx, l := work.Derive(ctx)
	if w.Class != "" {
		l.Class, l.Masker = w.Class, nil
	}
	if w.Features != "" {
		l.Features = w.Features
	}
	if w.Length > 0 {
		l.Length = w.Length
	}
	if w.Weight > 0 {
		l.Weight = min(max(w.Weight, 1e-6), 1e6)
	}
	if w.Tenant != "" {
		l.Tenant = w.Tenant
	}
	if w.Within != 0 {
		if target := time.Now().Add(w.Within); l.Within == 0 || target.Before(l.Target) {
			l.Within, l.Target = w.Within, target
		}
	}
	return ctx
}

// From returns the Work that ctx carries. Within is as it was given to [With];
// for the time that it stands for, use [Target].
func From(ctx context.Context) Work {
	l := work.From(ctx).Labels()
	return Work{Class: l.Class, Features: l.Features, Within: l.Within, Length: l.Length, Weight: l.Weight, Tenant: l.Tenant}
}

// Target returns the target that was set on ctx, if any.
func Target(ctx context.Context) (target time.Time, ok bool) { return work.From(ctx).Target() }
