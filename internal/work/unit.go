package work

import (
	"fmt"
	"time"
)

// CheckUnit rejects a setting so short that it must be a bare number, which Go
// takes for nanoseconds.
func CheckUnit(field string, d time.Duration) error {
	if d <= 0 || d >= time.Microsecond {
		return nil
	}
	return fmt.Errorf("%s is only %v: give it a unit, as in %d * time.Second", field, d, int64(d))
}
