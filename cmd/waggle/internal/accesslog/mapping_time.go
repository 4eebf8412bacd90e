package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

func (m *mapper) mapTime() error {
	h := m.header
	usual := timeNames
	if m.end != none {
		usual = startNames
	}
	columns := slices.DeleteFunc(h.find(m.TimeField, usual), func(c column) bool { return c == m.duration || c == m.end })
	m.time, m.date = m.rows.first(columns, hasDigit), none
	if m.time == none {
		return doubt(errors.New("this log has no timestamps. "+h.askFor("timestamp", "--time-field")), "--time-field", m.guessField(holdsStamp))
	}
	if m.rows.some(m.time, isTimeOfDay) {
		m.date = m.rows.first(h.find("", []string{"date", "day"}), hasDigit)
	}
	var err error
	if m.timeUnit, err = m.unitOfStamps(m.time); err != nil {
		return err
	}
	if m.end != none {
		m.marks = atStart
		m.endUnit, err = m.unitOfStamps(m.end)
		return err
	}
	f := h[m.time]
	if m.marks = cmp.Or(m.stampMarks, f.marks(), m.table.marks); m.marks != 0 {
		return nil
	}
	switch m.marks = m.table.usuallyMarks; {
	case m.nginx != unlikely:
		m.marks = atEnd
	case m.marks == 0 && !m.rows.some(m.duration, func(value string) bool { return !allDigits(value) }):
		m.marks = atStart // Apache and uWSGI log whole numbers, and stamp the start
	case m.marks == 0:
		m.marks = atEnd
	}
	if m.marks == atStart {
		m.note("%s is taken to mark the start of each request. If it marks the end, pass --stamp end.", f.name)
	} else if m.nginx != certain {
		m.note("%s is taken to mark the end of each request. If it marks the start, pass --stamp start.", f.name)
	}
	return nil
}

// unitOfStamps returns the unit of a column of timestamps. It is zero for dates,
// and for numbers whose size shows them to count from 1970.
func (m *mapper) unitOfStamps(c column) (time.Duration, error) {
	var numbers, epochs, seconds, rounded int
	for _, row := range m.rows {
		m.stamps.learn(m.stampText(row, c))
		m.numbers.learn(row[c])
	}
	for _, row := range m.rows {
		number, err := m.numbers.plain(row[c])
		if _, ok := scale(number, 1); !ok && err == nil {
			continue
		}
		numbers++
		if unit := epochUnit(number); unit != 0 {
			epochs++
			if unit == time.Second {
				seconds++
			}
			if digits, _, ok := strings.Cut(number, "E"); ok && len(digits) < len("1.7734788") {
				rounded++
			}
		}
	}
	f := m.header[c]
	switch {
	case rounded > 0 && rounded == numbers:
		return 0, fmt.Errorf("%s has been rounded to a few digits, as spreadsheets show large numbers; export it again with every digit", f.name)
	case m.stampUnit != 0:
		return m.stampUnit, nil
	case f.unit == time.Millisecond && seconds > 0 && seconds == numbers:
		return 0, nil // nginx's $msec counts seconds, whatever its key says
	case f.unit == 0 && 4*epochs < 3*numbers:
		return 0, doubt(fmt.Errorf("%s holds numbers that do not count from 1970, and their unit is not stated; "+
			"give it with --time-unit s, ms, us or ns, or name another field with --time-field", f.name), "--time-unit", guessUnit(m.rows[0][c]))
	}
	return f.unit, nil
}

func isTimeOfDay(value string) bool {
	hour, rest := cutDigits(value)
	return (len(hour) == 1 || len(hour) == 2) && strings.HasPrefix(rest, ":")
}
