package sqlclass

import (
	"database/sql/driver"
	"reflect"
	"strconv"
	"strings"
)

// maxOperands bounds the limits, and the offsets, that are read of one statement.
const maxOperands = 8

// Sizes are what a statement's text says of how much it asks for.
type Sizes struct {
	limits, offsets []operand
	list            int // items in its longest list
}

// An operand is a number in the text, or else a parameter.
type operand struct {
	number  int64
	ordinal int
	name    string
}

// A bracket is an open one, and the list that it may hold.
type bracket struct {
	items int // zero if it holds no list
	rows  int // of a VALUES list, up to this one; zero if it is no row
}

// Sizes finds a statement's LIMIT, FETCH FIRST and OFFSET, and its IN, ARRAY and VALUES lists.
func (d Dialect) Sizes(statement string) (s Sizes) {
	var (
		brackets = make([]bracket, 0, 16)
		previous token
		wanted   *[]operand // where the next operand goes
		ordinal  int        // the highest so far
		rows     int        // the number of the row that may open next
	)
	for rest := statement; len(brackets) <= maxDepth; {
		var t token
		if t, rest = d.scan(rest); t.kind == end {
			break
		}
		last := len(brackets) - 1
		switch {
		case t.kind == value, t.kind == word && (previous.is("@") || previous.is(":")):
			o, ok := t.operand(&ordinal)
			into := wanted
			if wanted = nil; into == &s.limits {
				if next, after := d.scan(rest); next.is(",") { // MySQL's LIMIT offset, count
					into, wanted, rest = &s.offsets, &s.limits, after
				}
			}
			if rows = 0; ok && into != nil && len(*into) < maxOperands {
				o.name = strings.Clone(o.name) // the text may be part of something large
				*into = append(*into, o)
			}
		case t.is("("), t.is("["):
			b := bracket{rows: rows}
			if previous.isWord("in", "array") {
				b.items = 1
			}
			brackets, rows = append(brackets, b), 0
		case (t.is(")") || t.is("]")) && last >= 0:
			b := brackets[last]
			if s.list, brackets, wanted, rows = max(s.list, b.items, b.rows), brackets[:last], nil, 0; b.rows > 0 {
				rows = b.rows + 1
			}
		case t.is(","):
			wanted = nil
			if last >= 0 && brackets[last].items > 0 {
				brackets[last].items++
			}
		case t.is("@"), t.is(":"), t.isWord("cast", "row"): // what is awaited may still follow
		case t.isWord("limit"), t.isWord("first", "next") && previous.isWord("fetch"):
			wanted, rows = &s.limits, 0
		case t.isWord("offset"):
			wanted, rows = &s.offsets, 0
		case t.isWord("values"):
			wanted, rows = nil, 1
		default:
			if wanted, rows = nil, 0; last >= 0 && t.isWord("select") {
				brackets[last].items = 0 // its commas part columns
			}
		}
		previous = t
	}
	return s
}

// operand reads a whole number or a parameter. A bare ? comes after the highest ordinal so far.
func (t token) operand(highest *int) (o operand, ok bool) {
	switch mark, digits := t.text[0], t.text[1:]; {
	case t.kind == word:
		return operand{name: t.text}, true
	case t.text == "?":
		*highest++
		return operand{ordinal: *highest}, true
	case mark == '$' && digits != "" && isLetter(digits[0]) && !strings.Contains(digits, "$"):
		return operand{name: digits}, true
	case mark == '$', mark == '?':
		n := wholeNumber(digits)
		*highest = max(*highest, int(n))
		return operand{ordinal: int(n)}, n > 0
	}
	n := wholeNumber(t.text)
	return operand{number: n}, n >= 0
}

// wholeNumber returns -1 for any text but up to 18 digits.
func wholeNumber(text string) int64 {
	if text == "" || len(text) > 18 || span(text, isDigit) < len(text) {
		return -1
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Append appends the sizes of one execution to a query, as (limit), (offset) and (list).
// Of several, the largest counts. It only reads the arguments, and calls no method of theirs.
func (s *Sizes) Append(query []byte, args []driver.NamedValue) []byte {
	query = appendSize(query, "(limit)=", largest(s.limits, args))
	query = appendSize(query, "(offset)=", largest(s.offsets, args))
	list := s.list
	for i := range args {
		if v := content(args[i].Value); v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8 {
			list = max(list, v.Len())
		}
	}
	if list < 2 { // so that an INSERT of one row costs the gate nothing
		return query
	}
	return appendSize(query, "(list)=", int64(list))
}

func appendSize(query []byte, key string, n int64) []byte {
	if n < 0 {
		return query
	}
	if len(query) > 0 {
		query = append(query, '&')
	}
	return strconv.AppendInt(append(query, key...), n, 10)
}

// largest returns a negative number if no operand's is known.
func largest(operands []operand, args []driver.NamedValue) int64 {
	most := int64(-1)
	for _, o := range operands {
		if o.ordinal == 0 && o.name == "" {
			most = max(most, o.number)
			continue
		}
		for _, arg := range args {
			if o.name == "" && arg.Ordinal != o.ordinal || o.name != "" && arg.Name != o.name {
				continue
			}
			switch v := content(arg.Value); {
			case v.CanInt():
				most = max(most, v.Int())
			case v.CanUint():
				most = max(most, int64(v.Uint()))
			case v.Kind() == reflect.String:
				most = max(most, wholeNumber(v.String()))
			}
		}
	}
	return most
}

// content looks through pointers, and through the exported fields of wrappers shaped like
// sql.NullInt64, pgtype.Int4 and pq.GenericArray.
func content(arg any) reflect.Value {
	v := reflect.ValueOf(arg)
	for range 4 { // a pointer may lead to itself
		switch kind := v.Kind(); {
		case kind == reflect.Pointer, kind == reflect.Interface:
			v = v.Elem()
		case kind != reflect.Struct || v.NumField() == 0 || !v.Field(0).CanInterface():
			return v
		case v.NumField() == 1, v.NumField() == 2 && v.Field(1).Kind() == reflect.Bool && v.Field(1).Bool():
			v = v.Field(0)
		default:
			return v
		}
	}
	return v
}
