package waggle

import (
	"iter"
	"time"

	"github.com/waggle/waggle/internal/length"
)

// A Source can be watched: a [*Gate], or a runtime of stages.
type Source interface {
	// Stats returns a snapshot, which is the caller's to keep.
	Stats() Stats
}

// Stats is a gate's or a runtime's state at one moment. Its totals count from
// the source's start and never fall; [Stats.Since] gives those of a window.
type Stats struct {
	Name   string
	Time   time.Time // when it was taken
	Shadow bool      // the gate holds nothing back, and Level is what it would use

	// Backend is what a gate has found that its work runs on, such as "about 8
	// workers on 2 cores". It is empty until a crowd has been shown to slow the work.
	Backend string

	Limit      int // a runtime's Workers
	Level      int // a runtime's is its Limit: each stage has its own
	Running    int // slots in use, or busy workers
	Waiting    int // for a slot, or for a stage
	InProgress int // accepted and not yet ended: waiting, running or in between
	Overdue    int // of a gate's work in progress, that which is already past its target

	Counts
	Timing                 // of all work that has ended, whatever its outcome
	Classes   []ClassStats // by name, less any that may hold a person's; read just after the rest, so they may be ahead of it
	Decisions []Decision   // the latest 64, oldest first

	// Unnamed has a gate's other classes, with * for each word that may be a person's name.
	// Several may read alike. A class keeps its ID when it moves between the two lists.
	Unnamed []ClassStats

	Upstreams []Upstream // only a proxy has these

	// Only a runtime has these.
	Workers int          // goroutines, idle ones included
	Stages  []StageStats // in the order in which they were made, and never fewer
	Edges   []Edge
}

// Counts say what became of work. In every snapshot,
//
//	Accepted = Finished + Failed + Cancelled + InProgress
//
// A re-entry that borrows a slot without waiting is not counted. A child that a
// stage's handler starts is.
type Counts struct {
	Arrived   uint64 // accepted, or refused at the entrance
	Accepted  uint64 // started, or began to wait
	Admitted  uint64 // got a slot; zero for a runtime
	Finished  uint64 // ended well
	Failed    uint64 // ended with an error, which may be a refusal after a wait
	Cancelled uint64 // ended because its context did
	Refused   Refusals
}

// Refusals count the errors that match [ErrOverloaded], by reason.
type Refusals struct{ RoomFull, TooLate, WaitedTooLong, Stalled uint64 }

// Total returns the sum over all reasons.
func (r Refusals) Total() uint64 { return r.RoomFull + r.TooLate + r.WaitedTooLong + r.Stalled }

// All yields each reason's name in metrics, and its count.
func (r Refusals) All() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		_ = yield("room_full", r.RoomFull) && yield("too_late", r.TooLate) &&
			yield("waited_too_long", r.WaitedTooLong) && yield("stalled", r.Stalled)
	}
}

// ClassStats is what has been learned and seen of one class.
type ClassStats struct {
	Name    string        // a stranger may have chosen it; empty for work with no class
	ID      uint64        // new, with totals from zero, if the class was forgotten and came back
	Length  time.Duration // a guess while Samples is zero
	Samples uint64
	// LengthError is how far lengths have lately been from what was expected, over their mean.
	LengthError float64
	SplitBy     []string // the keys of [Work.Features] that explain its lengths
	Timing

	// Only a gate has the rest.

	Target      time.Duration // how long its latest work was allowed; zero if it had no target
	TargetIsSet bool          // by the caller, and so not the default

	Failed, Cancelled uint64 // as in Counts
	Refused           Refusals
	Errors            []ErrorCount // the failures that were not refusals: up to eight causes, and then "other"
	Progress
}

// An ErrorCount says how much work failed for one cause, such as "status 503", "timeout"
// or an error's type. A cause never quotes the error, whose text may hold a user's data.
type ErrorCount struct {
	Cause string
	Count uint64
}

// Progress is a class's work that has not ended.
type Progress struct {
	Running int // with a slot, or in [Outside]
	Waiting int
	Overdue int // of both, that which is already past its target
	// Unanswered is the longest that any has been running that is overdue, or has no target.
	Unanswered time.Duration
}

// An Upstream is one server behind a proxy. Its totals count from when it was added.
type Upstream struct {
	Name     string
	Up       bool    // it gets its share of requests
	InFlight int     // requests that hold a slot there
	Capacity float64 // how many it serves at full speed; zero until a crowd has shown that
	Answered uint64  // with a status below 500
	Failures uint64  // answers of 5xx, broken ones, and failures to connect
}

// Unpredictable reports whether the class's lengths vary as if at random, even after
// any split. Ordering gains little there, until a class or a feature tells its jobs apart.
func (c *ClassStats) Unpredictable() bool { return length.Unpredictable(c.Samples, c.LengthError) }

// StageStats is one stage's state. Two stages may have the same name.
type StageStats struct {
	Name       string
	Kind       string // "shared", "partitioned" or "exclusive"
	Partitions int

	Waiting  int           // for their turn or their key, or behind an earlier Send before the next stage
	Running  int           // cohorts, each on a worker of its own
	HeldBack bool          // work waits that could start, but the idle workers are for other stages
	Quota    int           // the workers that the dance gives it; zero without one
	Level    int           // how many calls may run without overtaking, in each partition
	Backend  string        // as in Stats
	Length   time.Duration // of one call to the handler; zero until measured

	StageCounts
}

// StageCounts are one stage's totals. Over a window, the bottleneck is the
// stage with the most WaitSeconds, and BusySeconds per second is its workers.
type StageCounts struct {
	Cohorts     uint64  // that have ended
	Operations  uint64  // in those cohorts; divide for their mean size
	Finished    uint64  // operations that it passed on
	Failed      uint64  // operations that ended here, with an error or cancelled
	WaitSeconds float64 // spent by operations in its queue, those still there included
	BusySeconds float64 // spent by workers in its handler, those still there included
}

// An Edge joins two stages, given by their places in Stats.Stages.
type Edge struct {
	From, To int
	Use      string // empty if joined by Then; else any of "calls, sends, spawns, passes"
}

// A Decision is something that Waggle changed, and why.
type Decision struct {
	Seq   uint64 // counts a source's decisions from 1
	Time  time.Time
	Stage string // empty at a gate
	Text  string // such as "level 12 to 8: requests slow down as on about 6 shared cores"; may quote a class
}
