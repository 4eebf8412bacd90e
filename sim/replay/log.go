package replay

import "time"

// A Request is one unit of work that reached the back end.
type Request struct {
	Start    time.Duration // since Log.Origin
	Duration time.Duration // as logged, waiting included; may be zero
	Class    int32         // an index into Log.Classes
	Features QueryID       // in Log.Queries
}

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
