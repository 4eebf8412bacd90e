package accesslog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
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

var errUnknownFormat = errors.New("this is not an nginx, HAProxy, JSON, PostgreSQL or CSV log that can be recognized. " +
	"For nginx's own formats, pass the log_format as --log-format. " +
	"A CSV file needs a header row, such as timestamp,path,duration_ms")

func (c *collector) readFile(ctx context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return c.read(ctx, Input{path, f})
}

func (c *collector) read(ctx context.Context, in Input) error {
	s := &source{collector: c, name: in.Name}
	s.stamps.order, s.numbers.mark = c.dateOrder, c.decimalMark
	first := len(c.entries)
	err := s.readAll(ctx, in.Reader)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", s.name, err)
	case s.err != nil:
		return fmt.Errorf("%s: %w", s.position(), s.err)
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
	for s.err == nil {
		head, err := peekHead(text)
		if head == "" || err != nil {
			return err
		}
		s.text = text
		err = s.readAs(head)
		if _, untimed := errors.AsType[noDurationsError](err); !untimed {
			return err
		}
		// Durations may begin further on, where someone took our advice.
		s.explainEmpty(err)
		s.text = io.LimitReader(text, int64(len(head)))
		for range s.lines() {
			s.skip(noDuration)
		}
	}
	return nil
}

// readAs reads the rest of the input in the format that most lines of head have.
func (s *source) readAs(head string) error {
	if strings.TrimSpace(head) == "" {
		return noDurationsError("It is empty")
	}
	if s.logFormat != nil {
		return s.readTable(s.logFormat, head)
	}
	formats := []struct {
		fits func(line string) bool
		read func(head string) error
	}{
		{isPostgresCSV, s.readPostgresCSV},
		{isPostgresJSON, s.readPostgresJSON},
		{isPostgresText, s.readPostgresText},
		{isJSON, s.readJSON},
		{isHAProxy, s.readHAProxy},
		{isCombined, s.readCombined},
	}
	votes, best := make([]int, len(formats)), 0
	for line := range cursorOver(head).lines() {
		for i, format := range formats {
			if format.fits(line) {
				if votes[i]++; votes[i] > votes[best] {
					best = i
				}
				break
			}
		}
	}
	// A header row outranks what its table's cells may quote.
	if t := s.findCSV(head); t != nil && (votes[best] == 0 || s.understands(t.fields) && best > 0) {
		return s.readTable(t, head)
	}
	if votes[best] > 0 {
		return formats[best].read(head)
	}
	for range s.lines() {
		break // only to find out whether the first line is overlong
	}
	switch start := strings.TrimSpace(head); {
	case s.err != nil:
		return nil
	case strings.Contains(head, "\x00"):
		return errors.New("this is not text or gzipped text; unpack it, or save it as CSV")
	case strings.HasPrefix(start, "{"), strings.HasPrefix(start, "[") && strings.Contains(head, `":`):
		return errors.New("JSON must have one object on each line; convert it with: jq -c 'if type == \"array\" then .[] else . end'")
	}
	return errUnknownFormat
}

func (s *source) position() string { return fmt.Sprintf("%s:%d", s.name, s.line) }

// explainEmpty keeps err as the explanation, should no input give a request.
func (s *source) explainEmpty(err error) {
	if s.whyEmpty == nil {
		s.whyEmpty = fmt.Errorf("%s: %w", s.name, err)
	}
}

// skip counts the current line as passed over.
func (s *source) skip(why reason) {
	skip := s.skips[why]
	if skip == nil {
		skip = &Skip{Reason: string(why), First: s.position()}
		s.skips[why] = skip
	}
	skip.Lines++
}

// reject skips the current line if err is a reason to, and otherwise ends the reading.
func (s *source) reject(err error) {
	if why, ok := errors.AsType[reason](err); ok {
		s.skip(why)
	} else {
		s.err = err
	}
}

func (s *source) add(e entry) {
	if len(s.entries) == maxRequests {
		s.err = errors.New("there are more than 50 million requests; replay a shorter stretch")
		return
	}
	s.entries = append(s.entries, e)
}
