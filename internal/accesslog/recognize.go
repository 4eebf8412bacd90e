package accesslog

import (
	"errors"
	"strings"
)

var errUnknownFormat = errors.New("this is not an nginx, HAProxy, JSON, PostgreSQL or CSV log that can be recognized. " +
	"For nginx's own formats, pass the log_format as --log-format. " +
	"A CSV file needs a header row in its first 100 lines, such as timestamp,path,duration_ms")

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
	headerWithin := maxTitleLines
	c := cursorOver(head)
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
	if t := s.findCSV(head, headerWithin); t != nil && (votes[best] == 0 || s.understands(t.fields)) {
		return s.readTable(t, head)
	}
	if votes[best] > 0 {
		return formats[best].read(head)
	}
	return s.unrecognized(head)
}

// unrecognized says why head is in no known format.
func (s *source) unrecognized(head string) error {
	c := cursor{text: s.text}
	if !strings.Contains(head, "\n") {
		for range c.lines() {
			break // only to find out whether the first line is overlong
		}
	}
	switch start := strings.TrimSpace(head); {
	case c.err != nil:
		return c.err
	case strings.Contains(head, "\x00"):
		return errors.New("this is not text or gzipped text; unpack it, or save it as CSV")
	case strings.HasPrefix(start, "{"), strings.HasPrefix(start, "[") && strings.Contains(head, `":`):
		return errors.New("JSON must have one object on each line; convert it with: jq -c 'if type == \"array\" then .[] else . end'")
	}
	return errUnknownFormat
}
