package trial

import (
	"cmp"
	"fmt"
)

// Within returns an error that names the setting, unless it has a value and
// all of them lie from low to high.
func Within[T cmp.Ordered](setting string, low, high T, values ...T) error {
	if len(values) == 0 {
		return fmt.Errorf("%s needs a value", setting)
	}
	for _, v := range values {
		if inside := low <= v && v <= high; !inside { // so that NaN fails
			return fmt.Errorf("%s must be from %v to %v, not %v", setting, low, high, v)
		}
	}
	return nil
}
