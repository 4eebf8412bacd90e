package accesslog

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// settings are Options, checked and parsed. A zero field is left to the log.
type settings struct {
	Options
	durationUnit, stampUnit time.Duration
	logFormat               *table
	stampMarks              moment
	dateOrder               dateOrder
	decimalMark             byte
}

// A moment is the point in a request that a timestamp marks.
type moment int

const (
	atStart moment = iota + 1
	atEnd
)

// Validate returns every fault in o, or nil.
func (o Options) Validate() error {
	_, err := o.parse()
	return err
}

func (o Options) parse() (settings, error) {
	s := settings{Options: o}
	var errs [6]error
	s.stampMarks, errs[0] = parseChoice("--stamp", o.Stamp, "start", atStart, "end", atEnd)
	s.dateOrder, errs[1] = parseChoice("--date-order", o.DateOrder, "dmy", dayFirst, "mdy", monthFirst)
	s.decimalMark, errs[2] = parseChoice("--decimal-mark", o.DecimalMark, "point", byte('.'), "comma", ',')
	s.durationUnit, errs[3] = parseUnit("--unit", o.Unit)
	s.stampUnit, errs[4] = parseUnit("--time-unit", o.TimeUnit)
	if o.LogFormat != "" {
		s.logFormat, errs[5] = compileLogFormat(plainSpaces(o.LogFormat))
	}
	return s, errors.Join(errs[:]...)
}

func parseUnit(flag, text string) (time.Duration, error) {
	unit := units[strings.ToLower(text)]
	if unit == 0 {
		unit, _ = time.ParseDuration(text)
	}
	if unit <= 0 && text != "" {
		return 0, fmt.Errorf("%s is %q: use s, ms, us, ns, or a length of time such as 20ms", flag, text)
	}
	return unit, nil
}

// parseChoice reads a flag that takes one of two words, or none.
func parseChoice[T comparable](flag, text, word1 string, value1 T, word2 string, value2 T) (value T, err error) {
	switch strings.ToLower(text) {
	case "":
	case word1:
		value = value1
	case word2:
		value = value2
	default:
		err = fmt.Errorf("%s is %q: use %s or %s", flag, text, word1, word2)
	}
	return value, err
}
