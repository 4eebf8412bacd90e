package accesslog

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// settings are Options, checked and parsed. A zero field is left to the log.
type settings struct {
	timeField, durationField, classField string

	unit        time.Duration
	logFormat   *table
	edge        edge
	dateOrder   dateOrder
	decimalMark byte
}

// An edge is the moment of a request that a timestamp marks.
type edge int

const (
	atStart edge = iota + 1
	atEnd
)

// Validate returns every fault in o, or nil.
func (o Options) Validate() error {
	_, err := o.parse()
	return err
}

func (o Options) parse() (settings, error) {
	s := settings{timeField: o.TimeField, durationField: o.DurationField, classField: o.ClassField}
	var errs [5]error
	s.edge, errs[0] = either("--stamp", o.Stamp, "start", atStart, "end", atEnd)
	s.dateOrder, errs[1] = either("--date-order", o.DateOrder, "dmy", dayFirst, "mdy", monthFirst)
	s.decimalMark, errs[2] = either("--decimal-mark", o.DecimalMark, "point", byte('.'), "comma", ',')
	if o.Unit != "" {
		if s.unit = units[strings.ToLower(o.Unit)]; s.unit == 0 {
			s.unit, _ = time.ParseDuration(o.Unit)
		}
		if s.unit <= 0 {
			errs[3] = fmt.Errorf("--unit is %q: use s, ms, us, ns, or a length of time such as 20ms", o.Unit)
		}
	}
	if o.LogFormat != "" {
		s.logFormat, errs[4] = compileLogFormat(plainSpaces(o.LogFormat))
	}
	return s, errors.Join(errs[:]...)
}

// either reads a flag that takes one of two words, or none.
func either[T comparable](flag, text, word1 string, value1 T, word2 string, value2 T) (value T, err error) {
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
