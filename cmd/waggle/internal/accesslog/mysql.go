package accesslog

import (
	"iter"
	"regexp"
	"strings"
	"time"
)

var (
	mysqlHeader   = regexp.MustCompile(`^# (?:Time: \d|User@Host: |Query_time: \d)`)
	mysqlBanner   = regexp.MustCompile(`^(?:\S+, Version: .* started with:$|(?i:Tcp port): \d|Time\s+Id\s+Command\s+Argument$)`)
	mysqlSetStamp = regexp.MustCompile(`^SET (?:\w+=\d+,)*timestamp=([\d.]+);$`)
)

// readMySQL reads a slow query log. MySQL stamps the end of each statement,
// since 5.7 in a "# Time" line with microseconds. MariaDB, whose entries have a
// QC_hit field, stamps the start.
func (s *source) readMySQL(head head) error {
	t := &table{format: "MySQL slow log", fields: []string{"time", "Query_time", "statement"}, rows: mysqlRows,
		duration: "Query_time", unit: time.Second, marks: atEnd}
	if strings.Contains(head.text, "QC_hit: ") {
		t.format, t.marks = "MariaDB slow log", atStart
	}
	first := len(s.entries)
	err := s.readTable(t, head)
	s.noteThreshold(s.entries[first:], "long_query_time = 0")
	return err
}

// mysqlRows yields a row for each entry: some lines of comments, perhaps a USE,
// a SET of the timestamp, and then the statement.
func mysqlRows(c *cursor) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		var (
			stamp, duration string
			statement       strings.Builder
			stream          string
			inStatement     bool
			start           int // the entry's first line, or 0
		)
		flush := func() bool {
			row := []string{stamp, duration, statement.String()}
			var err error
			if !inStatement {
				err = errOtherFormat
			} else if strings.HasPrefix(row[2], "# administrator command") {
				err = errNotStatement
			}
			line := c.line
			c.line = start
			more := yield(row, err)
			if c.err == nil {
				c.line = line
			}
			stamp, duration, inStatement, start = "", "", false, 0
			statement.Reset()
			return more
		}
		for line := range c.lines() {
			isHeader, isBanner := mysqlHeader.MatchString(line), mysqlBanner.MatchString(line)
			// A statement ends in a semicolon, and its strings may hold lines of any kind.
			// A crash may cut it short before the banner of the next start.
			if inStatement && (isBanner || isHeader && strings.HasSuffix(statement.String(), ";\n")) && !flush() {
				return
			}
			if start == 0 && isHeader {
				start, stream = c.line, c.stream
			}
			switch {
			case start == 0 || c.stream != stream:
				if !isBanner && !yield(nil, errOtherFormat) {
					return
				}
			case inStatement:
				if statement.Len() > maxLine {
					c.err = errLongLine
					return
				}
				statement.WriteString(line)
				statement.WriteByte('\n')
			case strings.HasPrefix(line, "# Time: ") && strings.Contains(line, "-"):
				stamp = strings.TrimPrefix(line, "# Time: ")
			case strings.HasPrefix(line, "# Query_time: "):
				duration, _, _ = strings.Cut(strings.TrimPrefix(line, "# Query_time: "), " ")
			default:
				if m := mysqlSetStamp.FindStringSubmatch(line); m != nil {
					if inStatement = true; stamp == "" {
						stamp = m[1]
					}
				}
			}
		}
		if start != 0 {
			flush()
		}
	}
}
