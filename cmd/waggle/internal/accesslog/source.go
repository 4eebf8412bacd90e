package accesslog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/sim/replay"
)

// A source is one input while it is read.
type source struct {
	*collector
	cursor
	name    string
	stamps  stampParser
	numbers numberParser
}

// A noDurationsError says that a log is understood but times nothing, and
// which setting changes that.
type noDurationsError string

func (e noDurationsError) Error() string { return "this log has no durations. " + string(e) }

func (c *collector) readFile(ctx context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a directory; name the logs in it, as in %s", path, filepath.Join(path, "*.log"))
	}
	// Patterns that overlap, as in "access.log *.log", would double the traffic.
	if slices.ContainsFunc(c.files, func(read fs.FileInfo) bool { return os.SameFile(read, info) }) {
		c.note("%s was named more than once, and is read once.", path)
		return nil
	}
	c.files = append(c.files, info)
	return c.read(ctx, path, f)
}

func (c *collector) newSource(name string) *source {
	return &source{collector: c, name: name, stamps: stampParser{order: c.dateOrder, now: time.Now()}, numbers: numberParser{mark: c.decimalMark}}
}

// read takes in one log, plain or gzipped.
func (c *collector) read(ctx context.Context, name string, r io.Reader) error {
	s, first := c.newSource(name), len(c.entries)
	c.inputs = append(c.inputs, name)
	err := s.readAll(ctx, r)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", s.name, err)
	case s.err != nil:
		return fmt.Errorf("%s: %w", s.position(), s.err)
	}
	if s.stamps.yearless {
		c.note("Timestamps with no year are taken to be from the past twelve months.")
	}
	c.measureSteps(c.entries[first:])
	return nil
}

// readAll returns what is wrong with the input as a whole, and leaves what is
// wrong at one line in s.err.
func (s *source) readAll(ctx context.Context, r io.Reader) error {
	text, err := decode(ctx, r)
	if err != nil {
		return err
	}
	for first := true; s.err == nil; first = false {
		head, err := peekHead(text)
		if head == "" || err != nil {
			return err
		}
		// A log that is still being written may end in mid-line, which must not get the rest refused.
		if whole := head[:strings.LastIndexByte(head, '\n')+1]; whole != head && try(s.Options, head) != nil && try(s.Options, whole) == nil {
			head = whole
		}
		s.text = text
		err = s.readAs(head)
		_, untimed := errors.AsType[noDurationsError](err)
		if !untimed && (first || !errors.Is(err, errUnknownFormat)) {
			s.err = s.settle(head, s.err)
			return s.settle(head, err)
		}
		// Durations may begin further on, where the server's format was changed.
		if s.whyEmpty == nil {
			s.explainEmpty(s.settle(head, err))
		}
		s.text = io.LimitReader(text, int64(len(head)))
		for range s.lines() {
			s.skip(errNoDuration)
		}
	}
	return nil
}

// noteThreshold warns of a database's log that seems to hold only slow statements.
func (s *source) noteThreshold(entries []entry, setting string) {
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e entry) bool { return e.duration < 10*time.Millisecond }) {
		s.note("No statement took under 10 ms, so the log may hold only the slow ones, and the real load be higher. %s logs them all.", setting)
	}
}

func (s *source) position() string { return fmt.Sprintf("%s:%d", s.name, s.line) }

// explainEmpty keeps err as the explanation, should no input give a request.
func (s *source) explainEmpty(err error) {
	if s.whyEmpty == nil {
		s.whyEmpty = fmt.Errorf("%s: %w", s.name, err)
	}
}

// skip counts the current line as passed over.
func (s *source) skip(why skipError) {
	skip := s.skips[why]
	if skip == nil {
		skip = &replay.Skip{Reason: string(why), First: s.position()}
		s.skips[why] = skip
	}
	skip.Lines++
}

// reject skips the current line if err is a reason to, and otherwise ends the reading.
func (s *source) reject(err error) {
	if why, ok := errors.AsType[skipError](err); ok {
		s.skip(why)
	} else {
		s.err = err
	}
}

func (s *source) add(e entry) {
	if len(s.entries) == s.mostEntries {
		s.err = errors.New("there are more than 50 million requests; replay a shorter stretch")
		return
	}
	if n := len(s.entries); n == cap(s.entries) {
		// Left to grow by a quarter, a long log would be copied five times over.
		s.entries = append(make([]entry, 0, min(2*n+1024, s.mostEntries)), s.entries...)
	}
	s.entries = append(s.entries, e)
}
