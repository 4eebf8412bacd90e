package accesslog

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

type dateOrder int

const (
	dayFirst dateOrder = iota + 1
	monthFirst
)

var errDateOrder = doubt(errors.New("the dates can be read with the day or the month first; "+
	"say which with --date-order dmy or --date-order mdy"), "--date-order", "mdy")

// syslogLayout has no year.
const syslogLayout = "Jan 2 15:04:05"

// The layouts of stamps without their zones. Package time reads a fraction
// after the seconds, whether or not the layout has one.
var (
	layouts = slices.Concat(
		[]string{"2006-1-2T15:04:05", "2/Jan/2006:15:04:05", "2006-1-2T15:04", "2006/1/2 - 15:04:05", time.ANSIC, syslogLayout},
		withClocks("2006-1-2", "2/Jan/2006", "2006/1/2", "2.1.2006", "2 Jan 2006", "2-Jan-2006", "2-Jan-06", "2 January 2006",
			"Jan 2, 2006", "Jan 2, 2006 @", "January 2, 2006", "Mon, 2 Jan 2006"))
	orderedLayouts = map[dateOrder][]string{
		dayFirst:   withClocks("2/1/2006", "2-1-2006", "2/1/06"),
		monthFirst: withClocks("1/2/2006", "1-2-2006", "1/2/06"),
	}
)

func withClocks(dates ...string) (layouts []string) {
	for _, clock := range []string{" 15:04:05", " 3:04:05 PM", " 15:04", " 3:04 PM", ", 15:04:05", ", 3:04:05 PM"} {
		for _, date := range dates {
			layouts = append(layouts, date+clock)
		}
	}
	return layouts
}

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

// A stampParser reads a date, a time of day and a zone. It remembers the last
// stamp, its layout and its zone, since the next is often the same.
type stampParser struct {
	order    dateOrder
	now      time.Time // a stamp with no year is the latest such date before now
	yearless bool      // some stamp had no year

	layout, zone string
	offset       time.Duration // of zone
	text         string
	value        time.Duration // of text
}

// learn takes the order of day and month from a date that can be read only one way.
func (p *stampParser) learn(text string) {
	if local, _, ok := cutZone(text); ok && p.order == 0 {
		byDay, byMonth := findLayout(local, orderedLayouts[dayFirst]), findLayout(local, orderedLayouts[monthFirst])
		switch {
		case byDay != "" && byMonth == "":
			p.order = dayFirst
		case byMonth != "" && byDay == "":
			p.order = monthFirst
		}
	}
}

// parse returns the time since the Unix epoch.
func (p *stampParser) parse(text string) (time.Duration, error) {
	if text == p.text && text != "" {
		return p.value, nil
	}
	local, zone, ok := cutZone(text)
	if !ok {
		return 0, errBadStamp
	}
	t, err := time.Parse(p.layout, local)
	if err != nil {
		layout := findLayout(local, layouts)
		if layout == "" && p.order == 0 && findLayout(local, orderedLayouts[dayFirst])+findLayout(local, orderedLayouts[monthFirst]) != "" {
			return 0, errDateOrder
		}
		if layout == "" {
			layout = findLayout(local, orderedLayouts[p.order])
		}
		if t, err = time.Parse(layout, local); err != nil {
			return 0, errBadStamp
		}
		p.layout = layout
	}
	if p.layout == syslogLayout {
		t, p.yearless = p.withYear(t), true
	}
	if zone != p.zone {
		offset, known := zoneOffset(zone)
		if !known {
			return 0, errBadStamp
		}
		p.zone, p.offset = zone, offset
	}
	if t.Year() < 1970 || t.Year() > 2200 {
		return 0, errBadStamp
	}
	p.text, p.value = text, time.Duration(t.UnixNano())-p.offset
	return p.value, nil
}

// withYear moves a time in the year 0 to the latest year in which it has passed,
// allowing a day for the log's zone.
func (p *stampParser) withYear(t time.Time) time.Time {
	latest := p.now.Add(24 * time.Hour)
	for year := latest.Year(); ; year-- {
		if dated := t.AddDate(year, 0, 0); dated.Day() == t.Day() && !dated.After(latest) {
			return dated
		}
	}
}

func findLayout(local string, layouts []string) string {
	for _, layout := range layouts {
		if _, err := time.Parse(layout, local); err == nil {
			return layout
		}
	}
	return ""
}

// cutZone splits a stamp before its offset or the name of its zone, and puts
// both parts in capitals. Package time would take an unknown name for UTC.
func cutZone(text string) (local, zone string, ok bool) {
	const longest = 80
	if !strings.Contains(text, ":") || len(text) > longest {
		return "", "", false
	}
	text = strings.ToUpper(strings.ReplaceAll(text, "\u202f", " "))
	clock := strings.IndexByte(text, ':')
	end := len(text) - len(strings.TrimLeft(text[clock:], "0123456789:., "))
	if rest := text[end:]; rest == "AM" || rest == "PM" || strings.HasPrefix(rest, "AM ") || strings.HasPrefix(rest, "PM ") {
		return strings.TrimSpace(text[:end]) + " " + rest[:2], strings.TrimSpace(rest[2:]), true
	}
	return strings.TrimSpace(text[:end]), text[end:], true
}

func zoneOffset(zone string) (time.Duration, bool) {
	zone, _, _ = strings.Cut(zone, " ") // Go prints "+0100 CET"
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout, zone); err == nil {
			_, seconds := t.Zone()
			return time.Duration(seconds) * time.Second, true
		}
	}
	return time.Duration(zoneHours[zone] * float64(time.Hour)), len(zone) <= 5 && !hasDigit(zone)
}

// epochUnit returns the unit in which a number is a time between the years 2000
// and 2100, counted from 1970. It returns zero if there is none.
func epochUnit(number string) time.Duration {
	const year2000, year2100 = 946_684_800, 4_102_444_800
	f, _ := strconv.ParseFloat(number, 64)
	for unit := time.Second; unit > 0; unit /= 1000 {
		if seconds := f * unit.Seconds(); year2000 <= seconds && seconds < year2100 {
			return unit
		}
	}
	return 0
}
