// Package sqlclass groups SQL statements into classes by their fingerprints.
//
// A fingerprint is the statement in lower case with even spacing, without its
// comments, with "?" for each literal and parameter, and with lists of them cut
// to one item:
//
//	SELECT * FROM users WHERE id IN (1, 2, 3) -- by id
//	select * from users where id in (?)
//
// No literal reaches a fingerprint, even from a statement that is cut short.
package sqlclass

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"strings"
	"unicode/utf8"
)

// A Dialect says how a database marks strings and comments.
type Dialect int

const (
	// Unknown is safe for PostgreSQL, MySQL and SQLite alike. It masks what
	// any of them may read as a string, and ends the fingerprint where they
	// would disagree about the end of one.
	Unknown Dialect = iota
	// Postgres reads double quotes as names, and nests comments.
	Postgres
)

// A longer fingerprint keeps its start, its end and a checksum of the whole.
// The end gets more, because that is where tables and conditions are.
const (
	maxLength  = 240
	headLength = 80
	tailLength = 140
)

// Fingerprint returns the class of a statement, in at most 240 bytes of UTF-8.
func (d Dialect) Fingerprint(statement string) string {
	var buf [512]byte
	return string(d.AppendFingerprint(buf[:0], statement))
}

// AppendFingerprint appends the class of a statement to dst.
func (d Dialect) AppendFingerprint(dst []byte, statement string) []byte {
	switch whole := bytes.TrimRight(d.normalize(dst[len(dst):], statement), ";"); {
	case len(whole) == 0:
		return append(dst, "(empty)"...)
	case len(whole) > maxLength:
		head, tail := string(whole[:headLength]), string(whole[len(whole)-tailLength:])
		sum := crc32.ChecksumIEEE([]byte(string(whole))) // a copy, so that dst can stay on the stack
		return append(dst, strings.ToValidUTF8(fmt.Sprintf("%s ... %s #%08x", head, tail, sum), "")...)
	case !utf8.Valid(whole):
		return append(dst, bytes.ToValidUTF8(whole, []byte("?"))...)
	default:
		return append(dst, whole...)
	}
}

// maxDepth is the nesting at which a fingerprint ends. Each closing bracket
// compares what it closes, so without a bound that takes quadratic time.
const maxDepth = 1000

// A list is an open bracket, as offsets into the fingerprint.
type list struct{ start, item int }

func (d Dialect) normalize(out []byte, statement string) []byte {
	var (
		lists    = make([]list, 0, 16)
		previous = token{kind: end}
		verb     token // the first of the current statement
	)
	for rest := statement; ; {
		var t token
		if t, rest = d.scan(rest); t.kind == end || len(lists) > maxDepth {
			return out
		}
		if previous.kind == end || previous.is(";") {
			verb = t
		}
		if t.is("-") && previous.precedesValue() {
			continue // a sign
		}
		if d.isValue(t, previous, verb, rest) {
			t = token{value, "?"}
		}

		closes := t.is(")") || t.is("]")
		if len(lists) > 0 && (closes || t.is(",")) {
			out = dropRepeat(out, lists[len(lists)-1].item)
		}
		if spaced(previous, t) {
			out = append(out, ' ')
		}
		out = t.appendTo(out)
		switch last := len(lists) - 1; {
		case t.is("(") || t.is("["):
			lists = append(lists, list{len(out) - 1, len(out)})
		case t.is(",") && last >= 0:
			lists[last].item = len(out) + len(" ")
		case closes && last >= 0:
			out, lists = dropRepeat(out, lists[last].start), lists[:last] // rows after VALUES
		}
		previous = t
	}
}

// isValue reports whether t is data, given its neighbours.
func (d Dialect) isValue(t, previous, verb token, rest string) bool {
	switch t.kind {
	case value:
		return true
	case symbol:
		return false
	case quoted:
		// MySQL and SQLite read double quotes as a string wherever one can stand.
		if d == Unknown && t.text[0] == '"' && !previous.is(".") && !strings.HasPrefix(rest, ".") &&
			!previous.isWord("from", "join", "into", "update", "table") {
			return true
		}
	default:
		if t.isWord("true", "false", "null") {
			return !previous.isWord("is", "not")
		}
	}
	// Settings and passwords need no quotes.
	return verb.isWord("set", "pragma") && (previous.is("=") || previous.isWord("to")) ||
		verb.isWord("create", "alter") && previous.isWord("password")
}

// dropRepeat removes the list item out[start:] if it is a value or a row, and
// the same as the item before it.
func dropRepeat(out []byte, start int) []byte {
	if start >= len(out) || out[start] != '?' && out[start] != '(' {
		return out
	}
	if before, listed := bytes.CutSuffix(out[:start], []byte(", ")); listed && bytes.HasSuffix(before, out[start:]) {
		return before
	}
	return out
}

// spaced reports whether a space goes between two tokens.
func spaced(a, b token) bool {
	switch {
	case a.kind == end, a.is("("), a.is("["), a.is("."), a.is("::"):
		return false
	case b.is(")"), b.is("]"), b.is("."), b.is("::"), b.is(","), b.is(";"), b.is("["):
		return false
	case b.is("("):
		return a.kind != word || a.precedesValue() || a.isWord("in", "values", "from", "join", "as", "on", "exists", "over", "using")
	}
	return true
}
