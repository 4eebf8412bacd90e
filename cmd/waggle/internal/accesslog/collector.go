package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/sim/replay"
)

const maxRequests = 50_000_000

// A skipError is why a line gives no request. It never quotes the line.
type skipError string

func (e skipError) Error() string { return string(e) }

const (
	errOtherFormat  skipError = "not in the format of the other lines"
	errAboveHeader  skipError = "above the header row"
	errNoStamp      skipError = "no timestamp"
	errBadStamp     skipError = "the timestamp is not a date with a time of day, or a number in range"
	errNoDuration   skipError = "no duration"
	errBadDuration  skipError = "the duration is not a number between 0 and 30 days"
	errNoBackEnd    skipError = "never reached a back end"
	errNoAnswer     skipError = "the back end never answered"
	errUpgraded     skipError = "a WebSocket or other upgraded connection, not a request"
	errNotRequest   skipError = "a server message, not a request"
	errNotStatement skipError = "a server message, not a timed statement"
)

// A collector gathers what all inputs give.
type collector struct {
	settings
	files        []fs.FileInfo // those read so far
	entries      []entry
	mostEntries  int
	classes      classTable
	queries      replay.Queries
	skips        map[skipError]*replay.Skip
	inputs       []string
	formats      []string
	notes        []string
	stampStep    time.Duration
	durationStep time.Duration
	whyEmpty     error
}

func newCollector(opts Options) (*collector, error) {
	settings, err := opts.parse()
	return &collector{settings: settings, mostEntries: maxRequests, skips: map[skipError]*replay.Skip{}}, err
}

func (c *collector) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

func (c *collector) finish() (*Log, error) {
	log := &Log{Inputs: c.inputs, Queries: c.queries, Resolution: c.stampStep, DurationResolution: c.durationStep}
	for _, skip := range c.skips {
		log.Skipped = append(log.Skipped, *skip)
	}
	slices.SortFunc(log.Skipped, func(a, b replay.Skip) int {
		return cmp.Or(cmp.Compare(b.Lines, a.Lines), strings.Compare(a.Reason, b.Reason))
	})
	if len(c.entries) == 0 {
		return nil, cmp.Or(c.whyEmpty, noRequests(log.Skipped))
	}
	if c.stampStep >= time.Second {
		c.note("Timestamps come in steps of %.0f s, so requests were spread at random over each step. "+
			"Shorter bursts cannot be seen.", c.stampStep.Seconds())
	}
	log.Classes = c.classes.finalize(c.entries)
	log.Origin, log.Requests = timeline(c.entries, &c.queries)
	log.Formats, log.Notes = distinct(c.formats), distinct(c.notes)
	return log, nil
}

func noRequests(skipped []replay.Skip) error {
	if len(skipped) == 0 {
		return errors.New("no requests to replay: the log is empty")
	}
	var causes strings.Builder
	for _, s := range skipped {
		fmt.Fprintf(&causes, "\n  %d passed over, the first at %s: %s", s.Lines, s.First, s.Reason)
	}
	return fmt.Errorf("no requests to replay in these lines:%s", &causes)
}

func distinct(s []string) []string {
	slices.Sort(s)
	return slices.Compact(s)
}
