// Package accesslog reads the request logs of web servers, proxies and
// databases into the form a replay needs: when each request began, how long
// it took, and what kind of work it was.
//
// Each input's format is recognized from its first lines. No literal, password
// or value from a query appears in anything that this package returns, errors
// included. Features are kept only as plain keys, hashes and rough sizes.
package accesslog

import (
	"context"
	"io"

	"github.com/waggle/waggle/sim/replay"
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

// A Log is what was read, as the simulator replays it.
type Log = replay.Log

// ReadFiles merges the logs at paths, which may differ in format, into one. The path "-", or no
// path at all, stands for stdin. Its errors are written for the user: they name the input, the
// cause, and the flag or server setting that puts it right. Some are a [*DoubtError].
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
			err = c.read(ctx, "standard input", stdin)
		} else {
			err = c.readFile(ctx, path)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.finish()
}
