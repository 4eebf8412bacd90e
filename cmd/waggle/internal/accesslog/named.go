package accesslog

import (
	"cmp"
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// This file has the formats that name their own fields: on each line, or in a directive above.

// isPairs matches three of key=value in a row, as slog, lograge and Heroku write them.
var isPairs = regexp.MustCompile(`(?:(?:^| )[\w.-]+=(?:"(?:[^"\\]|\\.)*"|[^ "]*)){3}`).MatchString

func pairs(line string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for line != "" {
			key, value := cutKey(line)
			if value, line = cutValue(value); key != "" && !yield(key, value) {
				return
			}
		}
	}
}

func (s *source) readPairs(head head) error {
	// The first field is the stamp before the pairs, or else that of their envelope.
	t := &table{format: "key=value", fields: []string{"logtime"}, usuallyMarks: atEnd}
	columns := map[string]int{}
	for line := range head.lines() {
		for key := range pairs(line) {
			if columns[key] == 0 && len(t.fields) < maxKeys {
				columns[key], t.fields = len(t.fields), append(t.fields, key)
			}
		}
	}
	t.rows = func(c *cursor) iter.Seq2[[]string, error] {
		return eachLine(len(t.fields), func(line string, row []string) error {
			for key, value := range pairs(line) {
				row[columns[key]] = value
			}
			prefix, _, _ := strings.Cut(line, "=")
			row[0] = cmp.Or(prefixStamp.FindString(prefix), c.stamp)
			return nil
		})(c)
	}
	return s.readTable(t, head)
}

const errDirective skipError = "a directive or comment"

var errFieldsChange = errors.New("the fields change here; split the file at this line, and name both parts")

// isW3C matches the directive of the extended log format, which IIS and CloudFront write.
func isW3C(line string) bool { return strings.HasPrefix(line, "#Fields: ") }

func w3cTable(head head) *table {
	lines := slices.Collect(head.lines())
	fields := strings.Fields(lines[slices.IndexFunc(lines, isW3C)])[1:]
	return &table{format: "W3C", fields: fields, marks: atEnd, rows: eachLine(len(fields), func(line string, row []string) error {
		switch values := strings.Fields(line); {
		case isW3C(line) && !slices.Equal(values[1:], fields):
			return errFieldsChange
		case line[0] == '#':
			return errDirective
		case copy(row, values) != len(values) || len(values) < len(row):
			return errOtherFormat
		}
		return nil
	})}
}
