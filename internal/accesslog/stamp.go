package accesslog

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"
)

type dateOrder int

const (
	dayFirst dateOrder = iota + 1
	monthFirst
)

var errDateOrder = errors.New("the dates can be read with the day or the month first; " +
	"say which with --date-order dmy or --date-order mdy")

var (
	dateLayouts = []string{
		"2006-1-2", "2/Jan/2006", "2006/1/2", "2.1.2006", "2 Jan 2006", "2-Jan-2006", "2 January 2006",
		"Jan 2, 2006", "January 2, 2006", "Mon, 2 Jan 2006",
	}
	orderedLayouts = map[dateOrder][]string{
		dayFirst:   {"2/1/2006", "2-1-2006", "2/1/06"},
		monthFirst: {"1/2/2006", "1-2-2006", "1/2/06"},
	}
)

// zoneHours holds the zones that change for the summer, as PostgreSQL names
// them, so that a log stays in order across the change. Any other name shifts
// a whole log by the same amount, which a replay does not notice. IST is
// Ireland's summer and Israel's winter, so IDT is set an hour after it.
var zoneHours = map[string]float64{
	"BST": 1, "IST": 1, "IDT": 2, "WEST": 1, "CET": 1, "CEST": 2, "MET": 1, "MEST": 2, "EET": 2, "EEST": 3,
	"ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
	"NST": -3.5, "NDT": -2.5, "AST": -4, "ADT": -3, "AKST": -9, "AKDT": -8, "HST": -10, "HDT": -9,
	"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}

// A stampParser reads a date, a time of day and a zone. Dates are slow to parse
// and seldom change, so it remembers the last.
type stampParser struct {
	order      dateOrder
	date, zone string
	midnight   time.Duration // of that date in that zone
}

// learn takes the order of day and month from a date that can be read only one way.
func (p *stampParser) learn(text string) {
	if date, _, _, ok := splitStamp(text); ok && p.order == 0 {
		_, byDay := parseDate(date, orderedLayouts[dayFirst])
		_, byMonth := parseDate(date, orderedLayouts[monthFirst])
		switch {
		case byDay && !byMonth:
			p.order = dayFirst
		case byMonth && !byDay:
			p.order = monthFirst
		}
	}
}

// parse returns the time since the Unix epoch.
func (p *stampParser) parse(text string) (time.Duration, error) {
	date, clock, zone, ok := splitStamp(text)
	if !ok {
		return 0, errBadStamp
	}
	if date != p.date || zone != p.zone {
		day, ok := parseDate(date, dateLayouts)
		if !ok {
			if day, ok = parseDate(date, orderedLayouts[cmp.Or(p.order, dayFirst)]); ok && p.order == 0 {
				return 0, errDateOrder
			}
		}
		offset, known := zoneOffset(zone)
		if !ok || !known || day.Year() < 1970 || day.Year() > 2200 {
			return 0, errBadStamp
		}
		p.date, p.zone, p.midnight = date, zone, time.Duration(day.UnixNano())-offset
	}
	return p.midnight + clock, nil
}

func parseDate(date string, layouts []string) (time.Time, bool) {
	for _, layout := range layouts {
		if day, err := time.Parse(layout, date); err == nil {
			return day, true
		}
	}
	return time.Time{}, false
}

// splitStamp reads the time of day, and returns what stands before and after it.
func splitStamp(text string) (date string, clock time.Duration, zone string, ok bool) {
	colon := strings.IndexByte(text, ':')
	if colon == len("02/Jan/2006") && text[2] == '/' && text[6] == '/' {
		colon += len(":15")
	}
	if colon < len("1/2/06 3") || colon >= len(text) {
		return "", 0, "", false
	}
	start := colon - 1
	if isDigit(text[start-1]) {
		start--
	}
	date, rest := strings.TrimRight(text[:start], " T:,"), text[start:]
	for i, unit := range [...]time.Duration{time.Hour, time.Minute, time.Second} {
		var found bool
		if rest, found = strings.CutPrefix(rest, ":"); i > 0 && !found {
			break
		}
		var digits string
		digits, rest = cutDigits(rest)
		n, err := strconv.Atoi(digits)
		if err != nil || n > 60 || i == 0 && n > 23 {
			return "", 0, "", false
		}
		clock += time.Duration(n) * unit
	}
	if len(rest) > 1 && (rest[0] == '.' || rest[0] == ',') {
		var digits string
		digits, rest = cutDigits(rest[1:])
		for i, worth := 0, time.Second/10; i < len(digits); i, worth = i+1, worth/10 {
			clock += worth * time.Duration(digits[i]-'0')
		}
	}
	zone = strings.TrimSpace(rest)
	if len(zone) >= 2 && (strings.EqualFold(zone[:2], "AM") || strings.EqualFold(zone[:2], "PM")) && (len(zone) == 2 || zone[2] == ' ') {
		if clock %= 12 * time.Hour; zone[0] == 'P' || zone[0] == 'p' {
			clock += 12 * time.Hour
		}
		zone = strings.TrimSpace(zone[2:])
	}
	return date, clock, zone, true
}

func zoneOffset(zone string) (time.Duration, bool) {
	zone, _, _ = strings.Cut(zone, " ") // Go prints "+0100 CET"
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout, zone); err == nil {
			_, seconds := t.Zone()
			return time.Duration(seconds) * time.Second, true
		}
	}
	return time.Duration(zoneHours[zone] * float64(time.Hour)), len(zone) <= 5 && !strings.ContainsAny(zone, "0123456789")
}

// epochUnit tells the unit of a number of seconds, milliseconds, microseconds
// or nanoseconds since 1970 by its size.
func epochUnit(number string) time.Duration {
	f, _ := strconv.ParseFloat(number, 64) // what is not a number fails when it is scaled
	switch {
	case f >= 1e17:
		return time.Nanosecond
	case f >= 1e14:
		return time.Microsecond
	case f >= 1e11:
		return time.Millisecond
	}
	return time.Second
}
