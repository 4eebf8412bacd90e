package accesslog

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const maxDuration = 30 * 24 * time.Hour

var units = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for unit, names := range map[time.Duration]string{
		time.Second:      "s sec secs second seconds",
		time.Millisecond: "ms msec msecs milli millis millisecond milliseconds",
		time.Microsecond: "us \u00b5s \u03bcs usec usecs micro micros microsec microsecond microseconds",
		time.Nanosecond:  "ns nsec nsecs nano nanos nanosecond nanoseconds",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = unit
		}
	}
	return units
}()

var errDecimalMark = doubt(errors.New("a comma or point before three digits may mark decimals or thousands; "+
	"say which is the decimal mark with --decimal-mark comma or --decimal-mark point"), "--decimal-mark", "point")

// A numberParser reads numbers as servers and spreadsheets write them.
type numberParser struct {
	mark byte // the decimal mark, or 0 until a number shows it
	// localized means that a spreadsheet may have written 1.500 for 1500. Servers never do.
	localized bool
}

// learn takes the decimal mark from a number that can be read only one way.
func (p *numberParser) learn(number string) {
	last := strings.LastIndexAny(number, ".,")
	if p.mark != 0 || last < 0 || strings.Trim(number, "0123456789., \u00a0\u202f") != "" {
		return
	}
	mark, before := number[last], number[:last]
	switch {
	case strings.IndexByte(before, mark) >= 0: // 1,234,567
		p.mark = otherMark(mark)
	case len(number)-last-1 != 3, len(before) > 3, strings.TrimLeft(before, "0") == "":
		p.mark = mark
	}
}

func otherMark(mark byte) byte {
	if mark == ',' {
		return '.'
	}
	return ','
}

// plain rewrites a number with a decimal point and no thousands separators. It
// leaves it alone if the separators are not between thousands.
func (p *numberParser) plain(number string) (string, error) {
	if (p.mark == '.' || p.mark == 0 && !p.localized) && !strings.ContainsFunc(number, func(r rune) bool { return r == ',' || r == ' ' || r > '~' }) {
		return number, nil
	}
	if p.learn(number); p.mark == 0 {
		if i := strings.IndexAny(number, ".,"); i >= 0 && allDigits(number[:i]) && allDigits(number[i+1:]) {
			return "", errDecimalMark
		}
	}
	mark := cmp.Or(p.mark, '.')
	whole, fraction, _ := strings.Cut(number, string(mark))
	groups := strings.FieldsFunc(whole, func(r rune) bool {
		return r == rune(otherMark(mark)) || r == ' ' || r == '\u00a0' || r == '\u202f'
	})
	for i, group := range groups {
		if i > 0 && (len(group) != 3 || len(groups[0]) > 3) {
			return number, nil
		}
	}
	return strings.Join(groups, "") + "." + fraction, nil
}

// duration reads a number of units, a number with a unit of its own, or nginx's
// list of the times of several attempts, which it adds up.
func (p *numberParser) duration(text string, unit time.Duration) (time.Duration, error) {
	total, timed := time.Duration(0), false
	for text != "" {
		var attempt string
		if attempt, text = cutAttempt(text); attempt == "-" {
			continue
		}
		number, own := cutUnit(attempt)
		number, err := p.plain(number)
		if err != nil {
			return 0, err
		}
		if own == 0 {
			own = unit
		}
		d, ok := scale(number, own)
		if !ok { // perhaps 1m30s
			d, err = time.ParseDuration(attempt)
		}
		// Go writes minutes as 8m0s, so 8m is what is left of 8ms where a line was cut.
		if err != nil || strings.HasSuffix(attempt, "m") || d < 0 || d > maxDuration-total {
			return 0, errBadDuration
		}
		total, timed = total+d, true
	}
	if !timed {
		return 0, errNoDuration
	}
	return total, nil
}

// isDuration reports whether text is a duration in some unit.
func isDuration(text string) bool {
	_, err := new(numberParser).duration(text, 1)
	return err == nil || errors.Is(err, errDecimalMark)
}

// cutAttempt splits the first item off one of nginx's $upstream_ lists.
func cutAttempt(list string) (first, rest string) {
	for i := 0; i < len(list); i++ {
		if n := listSeparator(list[i:]); n > 0 {
			return list[:i], list[i+n:]
		}
	}
	return list, ""
}

// listSeparator measures the separator that s starts with: nginx puts ", "
// between servers, and " : " between groups of them.
func listSeparator(s string) int {
	switch {
	case strings.HasPrefix(s, ", "):
		return 2
	case strings.HasPrefix(s, " : "):
		return 3
	}
	return 0
}

// cutUnit splits "12 ms". The unit is zero if text ends in none.
func cutUnit(text string) (number string, unit time.Duration) {
	end := len(text)
	for end > 0 && !isDigit(text[end-1]) {
		end--
	}
	if end < len(text) {
		if unit = units[strings.ToLower(strings.TrimSpace(text[end:]))]; unit != 0 {
			return text[:end], unit
		}
	}
	return text, 0
}

// scale multiplies a plain number by a unit. It keeps the whole part exact,
// which a float64 cannot do for nanoseconds since 1970.
func scale(number string, unit time.Duration) (time.Duration, bool) {
	if strings.ContainsAny(number, "eE") {
		f, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return 0, false
		}
		number = strconv.FormatFloat(f, 'f', -1, 64)
	}
	whole, fraction, _ := strings.Cut(number, ".")
	if unit <= 0 || len(whole)+len(fraction) == 0 || !allDigits(whole) || !allDigits(fraction) {
		return 0, false
	}
	n, err := strconv.ParseInt(cmp.Or(whole, "0"), 10, 64)
	if err != nil || n >= math.MaxInt64/int64(unit)-1 {
		return 0, false
	}
	part, _ := strconv.ParseFloat(number[len(whole):], 64) // zero if there is no fraction
	return time.Duration(n)*unit + time.Duration(math.Round(part*float64(unit))), true
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cutDigits splits s after its leading digits.
func cutDigits(s string) (digits, rest string) {
	n := 0
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return s[:n], s[n:]
}

func allDigits(s string) bool {
	_, rest := cutDigits(s)
	return rest == ""
}
