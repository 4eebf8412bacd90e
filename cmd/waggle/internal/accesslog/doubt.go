package accesslog

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// A DoubtError is a refusal that flags settle.
type DoubtError struct {
	error
	// Flags are names and values in turn, with which the head of the log can be read. The values are guesses.
	Flags []string
}

func (d *DoubtError) Unwrap() error { return d.error }

// doubt proposes a flag for a fault. It must pass through settle, since nobody has tried it.
func doubt(err error, flag, value string) error { return &DoubtError{err, []string{flag, value}} }

// settle reads head again with one guess after another. It keeps a DoubtError only if they come to an end.
func (s *source) settle(head string, err error) error {
	first, ok := errors.AsType[*DoubtError](err)
	if !ok {
		return err
	}
	opts, flags := s.Options, []string{}
	fields := map[string]*string{
		"--time-field": &opts.TimeField, "--duration-field": &opts.DurationField, "--unit": &opts.Unit, "--time-unit": &opts.TimeUnit,
		"--log-format": &opts.LogFormat, "--date-order": &opts.DateOrder, "--decimal-mark": &opts.DecimalMark,
	}
	for d := first; ok && d.Flags[1] != "" && *fields[d.Flags[0]] == ""; d, ok = errors.AsType[*DoubtError](err) {
		*fields[d.Flags[0]], flags = d.Flags[1], append(flags, d.Flags...)
		if err = try(opts, head); err == nil {
			return &DoubtError{first.error, flags}
		}
	}
	return first.error
}

// try reads text by itself, and returns why it gives no request.
func try(opts Options, text string) error {
	c, _ := newCollector(opts) // every guess is a valid value
	trial := c.newSource("")
	trial.text = strings.NewReader(text)
	if err := cmp.Or(trial.readAs(text), trial.err); err != nil || len(c.entries) > 0 {
		return err
	}
	return errNoDuration
}

// guessField returns the name of the last field in which some value passes a test, or nothing.
func (m *mapper) guessField(passes func(f field, value string) bool) (name string) {
	for i, f := range m.header {
		if looksLikeName(f.name) && m.rows.some(column(i), func(value string) bool { return passes(f, value) }) {
			name = f.name
		}
	}
	return name
}

// guessDuration falls back on any count, as of tokens, in a bare trace. A server's log counts other things, such as bytes.
func (m *mapper) guessDuration() string {
	isTrace := !m.header.has(slices.Concat(pathNames, statusNames, loggerNames)...)
	return cmp.Or(m.guessField(holdsDuration), m.guessField(func(f field, value string) bool {
		return isTrace && !f.is(usualNames) && isDuration(value) && !isEpoch(value)
	}))
}

func holdsDuration(f field, value string) bool {
	_, unit := cutUnit(value)
	return cmp.Or(unit, f.unit) != 0 && isDuration(value) && !isEpoch(value)
}

func holdsStamp(_ field, value string) bool {
	_, err := (&stampParser{order: dayFirst}).parse(value)
	return err == nil || isEpoch(value)
}

// guessUnit takes numbers with small fractions for seconds.
func guessUnit(value string) string {
	if strings.HasPrefix(value, "0.") || strings.HasPrefix(value, "0,") {
		return "s"
	}
	return "ms"
}
