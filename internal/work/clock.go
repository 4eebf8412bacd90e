package work

import (
	"context"
	"math"
	"time"
)

// never is policy.Never, and horizon keeps every other time clear of overflow.
const (
	never   = time.Duration(math.MaxInt64)
	horizon = never / 4
)

// A Clock gives times as offsets from its own start, which takes one read of
// the system's clock where time.Now takes two. Each gate and runtime has its
// own, because a shared base would be wrong inside a synctest bubble.
type Clock struct{ start time.Time }

// NewClock returns a Clock that starts now.
func NewClock() Clock { return Clock{time.Now()} }

// Now returns the current time.
func (c *Clock) Now() time.Duration { return time.Since(c.start) }

// Time returns one of this clock's times as the wall clock's.
func (c *Clock) Time(t time.Duration) time.Time { return c.start.Add(t) }

// From returns another clock's time as this clock's.
func (c *Clock) From(other *Clock, t time.Duration) time.Duration {
	return t + other.start.Sub(c.start)
}

// Target returns the target that v carries, or never.
func (c *Clock) Target(v View) time.Duration { return c.offset(v.Target()) }

// Deadline returns the deadline of ctx, or never.
func (c *Clock) Deadline(ctx context.Context) time.Duration { return c.offset(ctx.Deadline()) }

func (c *Clock) offset(t time.Time, ok bool) time.Duration {
	if !ok {
		return never
	}
	return max(-horizon, min(t.Sub(c.start), horizon))
}
