package accesslog

import (
	"errors"
	"strings"
)

var errUnknownFormat = errors.New("this log is not in a format that can be recognized. " +
	"If it has one request on each line, describe the line with --log-format. " +
	"A CSV file needs a header row in its first 100 lines, such as timestamp,path,duration_ms")

// readAs reads the rest of the input in the format that most lines of text have.
func (s *source) readAs(text string) error {
	if strings.TrimSpace(text) == "" {
		return noDurationsError("It is empty")
	}
	head := head{text, findEnvelopes(text)}
	if head.unwrappers != nil && s.describesEnvelopes(head) {
		head.unwrappers = nil
	}
	s.unwrappers = head.unwrappers
	if s.logFormat != nil {
		return s.readTable(s.logFormat, head)
	}
	type format struct {
		fits func(line string) bool
		read func() error
	}
	formats := []format{
		{isPostgresCSV, func() error { return s.readPostgresCSV(head) }},
		{isPostgresJSON, s.readPostgresJSON},
		{isPostgresText, s.readPostgresText},
		{mysqlHeader.MatchString, func() error { return s.readMySQL(head) }},
		{isW3C, func() error { return s.readTable(w3cTable(head), head) }},
		{isJSON, func() error { return s.readJSON(head) }},
	}
	for _, f := range lineFormats {
		formats = append(formats, format{f.line.MatchString, func() error { return s.readLines(f, head) }})
	}
	formats = append(formats,
		format{isRails, func() error { return s.readTable(railsTable(), head) }},
		format{isCombined, func() error { return s.readCombined(head) }},
		format{isPairs, func() error { return s.readPairs(head) }})
	votes, best := make([]int, len(formats)), 0
	headerWithin := maxTitleLines
	c := head.cursor()
	for line := range c.lines() {
		for i, format := range formats {
			if format.fits(line) {
				if votes[i]++; votes[i] > votes[best] {
					best = i
				}
				headerWithin = min(headerWithin, c.line-1)
				break
			}
		}
	}
	// A header row outranks whatever the cells below it resemble.
	if t := s.findCSV(text, headerWithin); t != nil && (votes[best] == 0 || s.hasTimeAndDuration(t.fields)) {
		return s.readTable(t, head)
	}
	if votes[best] > 0 {
		return formats[best].read()
	}
	return s.unrecognized(text)
}

// describesEnvelopes reports whether what looks like an envelope is part of the
// format, as --log-format or a header row describes it.
func (s *source) describesEnvelopes(wrapped head) bool {
	if s.logFormat == nil {
		t := s.findCSV(wrapped.text, maxTitleLines)
		return t != nil && s.hasTimeAndDuration(t.fields) && allNames(t.fields)
	}
	durations := newHeader(s.logFormat.fields).find(s.DurationField, durationNames)
	timed := func(h head) (rows int) {
		for row, err := range s.logFormat.rows(h.cursor()) {
			if err == nil && len(durations) > 0 && isDuration(row[durations[0]]) {
				rows++
			}
		}
		return rows
	}
	return timed(head{text: wrapped.text}) > timed(wrapped)
}

// unrecognized says why text is in no known format.
func (s *source) unrecognized(text string) error {
	c := cursor{text: s.text}
	if !strings.Contains(text, "\n") {
		for range c.lines() {
			break // only to find out whether the first line is overlong
		}
	}
	switch start := strings.TrimSpace(text); {
	case c.err != nil:
		return c.err
	case strings.Contains(text, "\x00"):
		return errors.New("this is not text or gzipped text; unpack it, or save it as CSV")
	case strings.HasPrefix(start, "{") && strings.Contains(text, `"resourceSpans"`):
		return errSpanBatches
	case strings.HasPrefix(start, "{"), strings.HasPrefix(start, "[") && strings.Contains(text, `":`):
		return errors.New("JSON must have one object on each line; convert it with: jq -c 'if type == \"array\" then .[] else . end'")
	}
	return doubt(errUnknownFormat, "--log-format", guessFormat(text))
}
