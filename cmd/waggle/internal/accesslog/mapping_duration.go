package accesslog

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

func (m *mapper) mapDuration() error {
	h, named := m.header, cmp.Or(m.DurationField, m.table.duration)
	columns, holds := h.find(named, durationNames), isDuration
	if named != "" {
		holds = hasDigit
	}
	m.duration, m.total, m.end = m.rows.first(columns, holds), none, none
	if m.duration == none {
		if starts := h.find(m.TimeField, startNames); named == "" && len(starts) > 0 && h[starts[0]].marks() == atStart {
			m.end = m.rows.first(h.find("", endNames), hasDigit)
		}
		if m.end == none {
			err := noDurationsError(strings.TrimSpace(m.table.advice + "\n" + h.askFor("duration", "--duration-field")))
			return doubt(err, "--duration-field", m.guessDuration())
		}
		return nil
	}
	f := h[m.duration]
	if f.stem == "responsetime" && m.rows.first(h.find("", []string{"requesttime"}), isDuration) != none {
		f.stem = "upstreamresponsetime" // beside request_time, it is a common key for nginx's upstream time
	}
	if named == "" {
		for _, c := range columns {
			if f.is(generalNames) && h[c].stem != f.stem && m.rows.some(c, isDuration) {
				return doubt(fmt.Errorf("either %s or %s may hold the duration; name one with --duration-field", f.name, h[c].name), "--duration-field", f.name)
			}
		}
		if best := h[columns[0]]; best.is(upstreamNames) && !f.is(upstreamNames) {
			m.note("%s is empty in the first lines, so durations are taken from %s. --duration-field names another field.", best.name, f.name)
		}
	}
	if m.upstream, m.origin = f.is(upstreamNames), f.is(originNames); m.upstream {
		m.total = m.rows.first(h.find("", totalNames), func(value string) bool { return isDuration(value) && !isEpoch(value) })
	}
	return m.mapUnit(f)
}

func (m *mapper) mapUnit(f field) error {
	var bare []string // the values that have no unit of their own
	for _, row := range m.rows {
		value, _ := cutAttempt(row[m.duration])
		number, unit := cutUnit(value)
		m.numbers.learn(number)
		if unit == 0 && number != "" && isDigit(number[0]) && isDigit(number[len(number)-1]) {
			bare = append(bare, number)
		}
	}
	m.unit = cmp.Or(m.durationUnit, f.unit, m.table.units[f.name], m.table.unit)
	if f.is(nginxTimeNames) && (m.unit == 0 || m.unit == time.Second) {
		m.nginx = writtenByNginx(bare, m.table.nginx)
	}
	if m.nginx == likely && m.unit == 0 {
		m.note("Durations are taken to count seconds. If they do not, pass --unit.")
	}
	if m.nginx != unlikely {
		m.unit, m.format = time.Second, cmp.Or(m.table.asNginx, m.format)
	}
	if m.unit == 0 && len(bare) > 0 {
		return doubt(fmt.Errorf("the unit of %s is not stated; give it with --unit s, ms, us or ns", f.name), "--unit", guessUnit(bare[0]))
	}
	if m.total != none {
		m.totalUnit = cmp.Or(m.header[m.total].unit, m.unit)
	}
	return nil
}

// writtenByNginx judges the values of a field that has one of nginx's names.
// nginx writes seconds to three places, though tools may drop the final zeros.
// Other programs write milliseconds, whole or not, and few of those are under 1.
func writtenByNginx(values []string, amongNginxFields bool) certainty {
	var fractions, threePlaces, underOne, underTenth int
	for _, value := range values {
		whole, fraction, ok := strings.Cut(strings.Replace(value, ",", ".", 1), ".")
		if ok {
			fractions++
		}
		if len(fraction) == 3 {
			threePlaces++
		}
		if whole == "0" {
			if underOne++; strings.HasPrefix(fraction, "0") {
				underTenth++
			}
		}
	}
	switch {
	case fractions == 0, !amongNginxFields && 2*underOne < len(values):
		return unlikely
	case amongNginxFields, threePlaces == len(values) && underTenth > 0:
		return certain
	}
	return likely
}
