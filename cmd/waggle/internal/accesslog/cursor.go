package accesslog

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	headSize = 256 << 10 // bytes that a format is recognized from
	maxLine  = 16 << 20  // bytes in a line or CSV row; bulk INSERTs reach megabytes
)

var errLongLine = errors.New("the line is longer than 16 MiB, the most that a line or quoted field may hold; " +
	"if this is a request log, shorten its lines with: cut -b 1-1000000")

// A cursor reads text, and knows the line that it is at.
type cursor struct {
	text       io.Reader
	unwrappers []unwrapper
	envelope         // of the latest line
	line       int   // where the latest line or row began, from 1
	err        error // what ended the reading early
}

// A head is the first lines of a log, from which its format is recognized.
type head struct {
	text       string
	unwrappers []unwrapper
}

func (h head) cursor() *cursor {
	return &cursor{text: strings.NewReader(h.text), unwrappers: h.unwrappers}
}

func (h head) lines() iter.Seq[string] { return h.cursor().lines() }

// lines yields the lines that are not blank, without their envelopes and line ends.
func (c *cursor) lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		r := bufio.NewScanner(c.text)
		r.Buffer(make([]byte, 64<<10), maxLine+len("\r\n"))
		searched := 0 // or a long line would be searched again for each block of it
		r.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			if rest := data[searched:]; !atEOF && bytes.IndexByte(rest, '\n') < 0 {
				searched = len(data)
				return 0, nil, nil
			}
			searched = 0
			return bufio.ScanLines(data, atEOF)
		})
		var parts strings.Builder        // of a line that came in several envelopes
		for r.Scan() && r.Err() == nil { // a line that an error cuts short is not a line
			line := plainSpaces(r.Text())
			c.line, c.envelope = c.line+1, envelope{}
			for _, unwrap := range c.unwrappers {
				if line, _ = unwrap(line, &c.envelope); c.partial || parts.Len() > 0 {
					if parts.WriteString(line); c.partial {
						break
					}
					line = parts.String()
					parts.Reset()
				}
			}
			if max(len(line), parts.Len()) > maxLine {
				c.err = errLongLine
			}
			if line = strings.TrimRight(line, " \t\r"); c.err != nil || line != "" && !c.partial && !yield(line) {
				return
			}
		}
		if c.err = cmp.Or(c.err, r.Err()); errors.Is(c.err, bufio.ErrTooLong) {
			c.line, c.err = c.line+1, errLongLine
		}
	}
}

// plainSpaces undoes the no-break spaces of text that was copied from a web page.
func plainSpaces(text string) string { return strings.ReplaceAll(text, "\u00a0", " ") }

// decode returns an input as UTF-8 text, buffered so that its head can be seen.
func decode(ctx context.Context, r io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(r, 64<<10)
	r = raw
	if magic, err := raw.Peek(2); string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	return bufio.NewReaderSize(&textReader{ctx: ctx, r: r}, headSize), nil
}

// A textReader stops when its context ends, and turns the line ends of a file
// that has only carriage returns, as Excel for Mac saves it, into newlines.
type textReader struct {
	ctx        context.Context
	r          io.Reader
	sawNewline bool
	sawLoneCR  bool
}

func (t *textReader) Read(p []byte) (int, error) {
	if err := t.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := t.r.Read(p)
	if text := p[:n]; !t.sawNewline && n > 0 {
		t.sawNewline = !t.sawLoneCR && bytes.IndexByte(text, '\n') >= 0
		t.sawLoneCR = t.sawLoneCR || !t.sawNewline && bytes.IndexByte(text[:n-1], '\r') >= 0
		if t.sawLoneCR {
			copy(text, bytes.ReplaceAll(text, []byte("\r"), []byte("\n")))
		}
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the gzip data is cut short; to read what is there, pipe it in through zcat")
	}
	return n, err
}

// peekHead returns the next lines of text without consuming them. It ends in
// mid-line only if the first line does not fit.
func peekHead(text *bufio.Reader) (string, error) {
	head, err := text.Peek(headSize)
	if errors.Is(err, io.EOF) {
		return string(head), nil
	}
	if end := bytes.LastIndexByte(head, '\n'); end >= 0 {
		head = head[:end+1]
	}
	return string(head), err
}
