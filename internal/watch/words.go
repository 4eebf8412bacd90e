package watch

import (
	"fmt"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/capacity"
)

// Words puts a change of level in plain words. jobs is what the source calls
// its work, such as "requests".
func Words(d capacity.Decision, jobs string) string {
	level, knee := "level", max(int(d.Capacity+0.5), 1)
	var why string
	switch d.Why {
	case capacity.SlowsDown:
		why = fmt.Sprintf("%s slow down above %d", jobs, knee)
	case capacity.QueuesInside:
		why = fmt.Sprintf("%s queue inside the back end above %d", jobs, knee)
	case capacity.HasRoom:
		why = "nothing was slow at the old level"
	case capacity.NothingEnds:
		why = fmt.Sprintf("the %s that fill the level have stopped finishing", jobs)
	case capacity.HoldingFails:
		why = fmt.Sprintf("holding %s back made them no faster", jobs)
	case capacity.OthersCrowd:
		why = fmt.Sprintf("other clients crowd the back end, so nothing is held back for up to %v", d.For.Round(time.Second))
	case capacity.LongSlowsDown:
		level, why = "level for long "+jobs, fmt.Sprintf("they slow each other down above %d", knee)
	case capacity.LongHasRoom:
		level, why = "level for long "+jobs, "none was slow at the old level"
	}
	switch {
	case d.From == 0:
		return fmt.Sprintf("%s set to %d: %s", level, d.To, why)
	case d.To == 0:
		return fmt.Sprintf("%s %d lifted: %s", level, d.From, why)
	}
	return fmt.Sprintf("%s %d to %d: %s", level, d.From, d.To, why)
}

// SplitWords says which keys now split a class.
func SplitWords(class string, by []string) string {
	if len(by) == 0 {
		return fmt.Sprintf("%q is no longer split", class)
	}
	return fmt.Sprintf("%q is split by %s", class, strings.Join(by, ", "))
}
