// Package accesslog reads the request logs of web servers, proxies and
// databases into the form a replay needs: when each request began, how long
// it took, and what kind of work it was.
//
// Each input's format is recognized from its first lines. No literal, password
// or query string of a log appears in anything that this package returns,
// errors included.
package accesslog

import (
	"context"
	"io"
	"time"
)

// Options settle what a log does not say about itself. The zero value reads
// every format in its usual form. Each field holds the text of the flag named
// in its comment, and errors refer to the fields by those flags.
type Options struct {
	// TimeField (--time-field) names the column, JSON key or nginx variable
	// that holds the timestamp.
	TimeField string
	// DurationField (--duration-field) names the one that holds the duration.
	DurationField string
	// ClassField (--class-field) names the one that holds the path, statement
	// or label that requests are grouped by.
	ClassField string
	// Unit (--unit) is what a duration of 1 stands for: s, ms, us, ns, or any
	// length of time, such as 20ms for a column that counts tokens.
	Unit string
	// TimeUnit (--time-unit) is the same for timestamps that are numbers.
	TimeUnit string
	// LogFormat (--log-format) is the format that wrote the log, in the syntax
	// of nginx, Apache or gunicorn.
	LogFormat string
	// Stamp (--stamp) says whether timestamps mark a request's start or end.
	Stamp string
	// DateOrder (--date-order) is dmy or mdy, for dates such as 03/04/2026.
	DateOrder string
	// DecimalMark (--decimal-mark) is point or comma, for numbers such as 1,234.
	DecimalMark string
}

// A Request is one unit of work that reached the back end.
type Request struct {
	Start    time.Duration // since Log.Origin
	Duration time.Duration // as logged, waiting included; may be zero
	Class    int32         // an index into Log.Classes
}

// A Log is the requests of one or more inputs, on one timeline.
type Log struct {
	// Requests is never empty. It is sorted by Start, and the first Start is
	// zero. The order of rows and of inputs makes no difference to it.
	Requests []Request
	// Classes holds the class names, sorted. Each has at least one request.
	// Past the 1,000 busiest, the rest share the class "(other)".
	Classes []string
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

// An Input is one log, plain or gzipped.
type Input struct {
	Name   string // for messages
	Reader io.Reader
}

// ReadFiles reads the logs at paths as [Read] does. The path "-", or no path
// at all, stands for stdin.
func ReadFiles(ctx context.Context, paths []string, stdin io.Reader, opts Options) (*Log, error) {
	c, err := newCollector(opts)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	for _, path := range paths {
		if path == "-" {
			err = c.read(ctx, Input{"standard input", stdin})
		} else {
			err = c.readFile(ctx, path)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.finish()
}

// Read merges the inputs, which may differ in format, into one log. Its
// errors are written for the user: they name the input, the cause, and the
// flag or server setting that puts it right.
func Read(ctx context.Context, inputs []Input, opts Options) (*Log, error) {
	c, err := newCollector(opts)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		if err := c.read(ctx, in); err != nil {
			return nil, err
		}
	}
	return c.finish()
}
