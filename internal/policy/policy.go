// Package policy holds the few terms that Waggle's policies share.
//
// The policies are packages order, length, capacity and recruit, and package
// admit joins the first three. None has a goroutine, a lock, a clock or a global
// random source. Each event comes with its time, as an offset from any fixed base,
// and time never runs backwards. So gates, stages and the simulator run the same code.
package policy

import (
	"math"
	"time"
)

const (
	// Never is a time that does not come: no target, no deadline, no timer.
	Never = time.Duration(math.MaxInt64)
	// MaxLength bounds a length, so that sums of lengths cannot overflow.
	MaxLength = 24 * time.Hour
	// MinAllowance is the least time that a default target gives.
	MinAllowance = 10 * time.Millisecond
	// MaxClassName is how many bytes of a name tell classes apart.
	MaxClassName = 256
)

// Allowance is the time that work of this length gets when nobody set a target.
func Allowance(length time.Duration) time.Duration { return max(4*length, MinAllowance) }

// An Outcome says what a job's service time teaches.
type Outcome uint8

const (
	// Finished work teaches its length.
	Finished Outcome = iota
	// CutOff work teaches "at least this long", so a fast failure teaches nothing.
	CutOff
	// Void work teaches nothing.
	Void
)
