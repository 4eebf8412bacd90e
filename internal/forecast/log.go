// Package forecast says what a gate would change for some recorded traffic. It is
// behind both a log's replay and a gate's shadow mode.
//
// It fits a back end to the requests, takes their crowding out, and plays them through
// a simulated gate. That gate learns lengths as it goes, and is never told them.
package forecast

import (
	"math"
	"time"
)

// A Request is one unit of work that reached the back end.
type Request struct {
	Start    time.Duration // since Log.Origin
	Duration time.Duration // in the back end, waiting there included; may be zero
	Wait     Micros        // in a gate, before that
	Target   Micros        // from Start; zero if nobody set one
	Class    int32         // an index into Log.Classes
	Features QueryID       // in Log.Queries
}

// Micros is a time in half the memory of a Duration. It holds up to 71 minutes.
type Micros uint32

// ToMicros rounds d up, so that only zero becomes zero.
func ToMicros(d time.Duration) Micros {
	return Micros((min(max(d, 0), math.MaxUint32*time.Microsecond) + time.Microsecond - 1) / time.Microsecond)
}

// Duration returns m as a Duration.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }

// A Log is the requests of one or more inputs, on one timeline.
type Log struct {
	// Requests is never empty. It is sorted by Start, and the first Start is
	// zero. The order of rows and of inputs makes no difference to it.
	Requests []Request
	// Classes holds the class names, sorted. Each has at least one request.
	// Past the 1,000 busiest, the rest share the class "(other)".
	Classes []string
	// Queries holds the features of the requests.
	Queries Queries
	// Origin is when the first request began, in UTC.
	Origin time.Time
	// Inputs names the files that were read.
	Inputs []string
	// Formats names the formats that were read, such as "ingress-nginx".
	Formats []string
	// Resolution is the step of the coarsest input's timestamps. Requests
	// that share a stamp have already been spread over that step, so the log
	// says nothing about bursts or overlaps shorter than this.
	Resolution time.Duration
	// DurationResolution is the step of the coarsest input's durations: a
	// Duration of zero means "less than this".
	DurationResolution time.Duration
	// Skipped explains the lines that gave no request, commonest cause first.
	Skipped []Skip
	// Notes are sentences for the user on what was assumed about the log.
	Notes []string
}

// A Skip counts the lines passed over for one reason. Blank lines and column
// headers are not counted, and an entry of several lines counts once.
type Skip struct {
	Reason string // completes "12 lines passed over: …"
	Lines  int
	First  string // the first such line, as "access.log:17"
}

// SkippedLines is the number of lines passed over for any reason.
func (l *Log) SkippedLines() int {
	n := 0
	for _, s := range l.Skipped {
		n += s.Lines
	}
	return n
}

// duration is r's as logged. A zero stands for less than the log's resolution.
func (l *Log) duration(r Request) time.Duration { return max(r.Duration, l.DurationResolution/2, 1) }

// end returns when r ended.
func (l *Log) end(r Request) time.Duration { return r.Start + r.Wait.Duration() + l.duration(r) }

// busiest returns the bounds of the n requests in a row that took longest together.
func (l *Log) busiest(n int) (from, to int) {
	n = min(n, len(l.Requests))
	var gain, most time.Duration // over the first n
	for i, r := range l.Requests[n:] {
		if gain += r.Duration - l.Requests[i].Duration; gain > most {
			most, from = gain, i+1
		}
	}
	return from, from + n
}
