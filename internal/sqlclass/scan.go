package sqlclass

import "strings"

type kind int

const (
	end    kind = iota
	word        // a keyword or a bare name
	quoted      // a name in double quotes or backticks
	value       // a literal or a parameter
	symbol      // an operator or punctuation
)

type token struct {
	kind kind
	text string
}

// scan returns the first token of s, passing over spaces and comments.
//
// A scanner that mistakes where a comment or string ends goes on to read the
// insides of later strings as words. So in doubt this one takes all the rest.
func (d Dialect) scan(s string) (t token, rest string) {
	s = d.skipSpace(s)
	if s == "" {
		return token{kind: end}, ""
	}
	kind, n := symbol, 1
	switch c := s[0]; {
	case c == '\'':
		kind, n = value, d.quotedLength(s, false)
	case d == Unknown && hasForeignQuoting(s):
		kind, n = value, len(s)
	case c == '"' || c == '`':
		if kind, n = quoted, d.quotedLength(s, false); n < 2 || s[n-1] != c || strings.Contains(s[:n], `\`) {
			kind = value
		}
	case isDigit(c) || c == '.' && len(s) > 1 && isDigit(s[1]):
		kind, n = value, numberLength(s)
	case c == '$':
		kind, n = value, dollarLength(s)
	case c == '?':
		kind, n = value, 1+span(s[1:], isDigit)
	case isLetter(c):
		kind, n = word, span(s, func(c byte) bool { return isAlphanumeric(c) || c == '$' })
		if n == 1 && len(s) > 1 && s[1] == '\'' { // E'…', X'…' and the like
			kind, n = value, 1+d.quotedLength(s[1:], c == 'e' || c == 'E')
		}
	case strings.HasPrefix(s, "::"):
		n = 2
	case isOperator(c) || strings.HasPrefix(s, "->"):
		for n < len(s) && isOperator(s[n]) && (s[n] != '#' || d == Postgres) {
			n++
		}
	}
	return token{kind, s[:n]}, s[n:]
}

// hasForeignQuoting reports whether s starts with one of Oracle's q'…' strings,
// or with what may be a bracketed name of SQL Server's that has a quote in it.
func hasForeignQuoting(s string) bool {
	if s[0] == '[' {
		name, _, _ := strings.Cut(s[:min(len(s), 130)], "]") // its names have at most 128 characters
		return strings.Count(name, "'")%2 == 1
	}
	prefix := s[:min(len(s), 3)]
	return strings.EqualFold(prefix, "nq'") || len(s) > 1 && s[0]|0x20 == 'q' && s[1] == '\''
}

func (d Dialect) skipSpace(s string) string {
	for s != "" {
		switch {
		case s[0] <= ' ':
			s = s[1:]
		case strings.HasPrefix(s, "--"), s[0] == '#' && d == Unknown:
			n := span(s, func(c byte) bool { return c != '\n' && c != '\r' })
			if s[0] == '#' && strings.Count(s[:n], "'")%2 == 1 {
				return "" // to PostgreSQL, an operator and the start of a string
			}
			s = s[n:]
		case strings.HasPrefix(s, "/*"):
			s = d.skipComment(s)
		default:
			return s
		}
	}
	return ""
}

func (d Dialect) skipComment(s string) string {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			if depth++; depth > 1 && d == Unknown {
				return ""
			}
			i++
		case "*/":
			if depth--; depth == 0 {
				return s[i+2:]
			}
			i++
		}
	}
	return ""
}

// quotedLength measures the string or name that s starts with.
func (d Dialect) quotedLength(s string, escapes bool) int {
	quote := s[0]
	for i := 1; i < len(s); i++ {
		doubled := i+1 < len(s) && s[i+1] == quote
		switch {
		case s[i] == quote && !doubled:
			return i + 1
		case s[i] == quote, s[i] == '\\' && escapes:
			i++
		case s[i] == '\\' && doubled:
			// The quote is escaped in MySQL, and in PostgreSQL without
			// standard_conforming_strings.
			return len(s)
		case s[i] == '\\':
			i++
		}
	}
	return len(s)
}

// numberLength also covers 0xFF, 1_000 and 1e-5.
func numberLength(s string) int {
	n := 1
	for n < len(s) && (isAlphanumeric(s[n]) || s[n] == '.' ||
		(s[n] == '-' || s[n] == '+') && (s[n-1] == 'e' || s[n-1] == 'E')) {
		n++
	}
	return n
}

// dollarLength measures $1, $name or $tag$…$tag$.
func dollarLength(s string) int {
	n := 1 + span(s[1:], isAlphanumeric)
	if n == len(s) || s[n] != '$' || isDigit(s[1]) {
		return n
	}
	tag := s[:n+1]
	_, rest, _ := strings.Cut(s[len(tag):], tag)
	return len(s) - len(rest)
}

// appendTo writes t as a fingerprint shows it. Numbers in names are masked,
// because they count partitions, savepoints and prepared statements.
func (t token) appendTo(out []byte) []byte {
	for i := 0; i < len(t.text); i++ {
		c := t.text[i]
		switch {
		case isDigit(c) && i+1 < len(t.text) && isDigit(t.text[i+1]):
			c = '?'
			i += span(t.text[i+1:], isDigit)
		case t.kind == word && 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		case c < ' ' || c == 0x7f:
			c = ' '
		}
		out = append(out, c)
	}
	return out
}

func (t token) is(text string) bool { return t.kind == symbol && t.text == text }

func (t token) isWord(words ...string) bool {
	for _, w := range words {
		if len(w) == len(t.text) && t.kind == word && strings.EqualFold(w, t.text) {
			return true
		}
	}
	return false
}

// precedesValue reports whether an expression starts after t.
func (t token) precedesValue() bool {
	return t.kind == symbol && !t.is(")") && !t.is("]") ||
		t.isWord("select", "where", "and", "or", "not", "between", "when", "then", "else", "limit")
}

// span counts the leading bytes of s that are in a set.
func span(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }

// isOperator leaves out + - * and /, which may start a sign or a comment.
func isOperator(c byte) bool { return strings.IndexByte("<>=!~|&@#", c) >= 0 }
