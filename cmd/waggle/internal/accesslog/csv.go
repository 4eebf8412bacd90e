package accesslog

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
)

const (
	maxTitleLines = 100
	maxCells      = 1 << 16 // package csv takes 80 bytes for each, however empty
)

var errWideRow = errors.New("the row has more than 65,536 cells")

const (
	errBadQuotes  skipError = "a quotation mark is out of place"
	errExtraCells skipError = "more cells than the header has; a cell that holds the separator needs quotes"
)

// findCSV looks for a header within the first lines of text: the first row with
// a time and a duration, or else the widest row of names. It may return nil.
func (s *source) findCSV(text string, within int) *table {
	var best *table
	c := head{text: text}.cursor()
	for line := range c.lines() {
		if c.line > within {
			break
		}
		for _, comma := range ",;\t|" {
			fields, err := newCSVReader(strings.NewReader(line), comma).Read()
			if err != nil || len(fields) < 2 {
				continue
			}
			trimCells(fields)
			t := &table{format: "CSV", fields: fields, rows: csvRows(comma, c.line, fields), usuallyMarks: atStart}
			t.localized = comma == ';' || comma == '\t'
			t.nginx = newHeader(fields).has(nginxOnlyNames...)
			if s.hasTimeAndDuration(fields) {
				return t
			}
			if allNames(fields) && (best == nil || len(fields) > len(best.fields)) {
				best = t
			}
		}
	}
	return best
}

func allNames(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" && !looksLikeName(cell) })
}

func csvRows(comma rune, headerLine int, header []string) func(*cursor) iter.Seq2[[]string, error] {
	return func(c *cursor) iter.Seq2[[]string, error] {
		return func(yield func([]string, error) bool) {
			row := make([]string, len(header))
			headerLine := c.line + headerLine
			for cells, err := range c.records(comma) {
				trimCells(cells)
				for len(cells) > 0 && cells[len(cells)-1] == "" {
					cells = cells[:len(cells)-1]
				}
				clear(row[copy(row, cells):])
				switch {
				case err == nil && (len(cells) == 0 || slices.Equal(row, header)):
					continue // files joined with cat repeat the header
				case c.line < headerLine:
					err = errAboveHeader
				case err == nil && len(cells) > len(header):
					err = errExtraCells
				}
				if !yield(row, err) {
					return
				}
			}
		}
	}
}

// records yields CSV records, and errBadQuotes for each line that is in none.
func (c *cursor) records(comma rune) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		row := &rowReader{text: bufio.NewReader(c.text), comma: []byte(string(comma))}
		limited := &io.LimitedReader{R: row}
		r := newCSVReader(limited, comma)
		for before := c.line; ; {
			limited.N, row.commas, row.quoted = maxLine, 0, false
			cells, err := r.Read()
			bad, malformed := errors.AsType[*csv.ParseError](err)
			switch {
			case malformed:
				c.line = before + bad.StartLine
			case err == nil:
				line, _ := r.FieldPos(0)
				c.line = before + line
			case errors.Is(err, io.EOF) && limited.N > 0:
				return
			default:
				c.err = err
			}
			if limited.N == 0 {
				c.err = errLongLine
			} else if errors.Is(err, errWideRow) {
				c.line++
			}
			if c.err != nil || !malformed && !yield(cells, nil) {
				return
			}
			for ; malformed && c.line <= before+bad.Line; c.line++ {
				if !yield(nil, errBadQuotes) {
					return
				}
			}
		}
	}
}

// A rowReader counts a row's cells before they are stored. It gives at most one
// line at a time, so that nothing is read ahead of the row.
type rowReader struct {
	text   *bufio.Reader
	comma  []byte
	commas int
	quoted bool
}

func (r *rowReader) Read(p []byte) (int, error) {
	if _, err := r.text.Peek(1); err != nil {
		return 0, err
	}
	line, _ := r.text.Peek(min(len(p), r.text.Buffered()))
	if end := bytes.IndexByte(line, '\n'); end >= 0 {
		line = line[:end+1]
	}
	r.quoted = !r.quoted
	for part := range bytes.SplitSeq(line, []byte(`"`)) {
		if r.quoted = !r.quoted; !r.quoted {
			r.commas += bytes.Count(part, r.comma)
		}
	}
	if r.commas >= maxCells {
		return 0, errWideRow
	}
	return r.text.Discard(copy(p, line))
}

func newCSVReader(text io.Reader, comma rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = comma, -1, true
	r.TrimLeadingSpace = comma != '\t' // or it would swallow empty cells
	return r
}

func trimCells(cells []string) {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(plainSpaces(cell))
	}
}
