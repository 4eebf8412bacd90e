package watch

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/waggle/waggle/internal/capacity"
)

// Backend describes a back end in plain words, such as "about 8 workers on 2
// cores". It returns "" for one that no crowd has been shown to slow.
func Backend(b capacity.Backend) string {
	switch {
	case b.Batches:
		return "a back end that batches"
	case b.Workers > 0 && b.Cores > 0:
		return "about " + count(float64(b.Workers), "worker") + " on " + count(b.Cores, "core")
	case b.Workers > 0:
		return "about " + count(float64(b.Workers), "worker")
	case b.Cores > 0:
		return "about " + count(b.Cores, "shared core")
	}
	return ""
}

func count(n float64, unit string) string {
	if n != 1 {
		unit += "s"
	}
	return strconv.FormatFloat(n, 'f', -1, 64) + " " + unit
}

// Words puts a change of level in plain words. jobs is what the source calls
// its work, such as "requests".
func Words(d capacity.Decision, jobs string) string {
	why := fmt.Sprintf("%s slow down as on %s", jobs, Backend(d.Backend))
	switch {
	case d.To == 0:
		return fmt.Sprintf("level %d lifted: the crowd is no longer what slows %s", d.From, jobs)
	case d.From == 0:
		return fmt.Sprintf("level set to %d: %s", d.To, why)
	}
	return fmt.Sprintf("level %d to %d: %s", d.From, d.To, why)
}

// SplitWords says which keys now split a class.
func SplitWords(class string, by []string) string {
	if len(by) == 0 {
		return fmt.Sprintf("%q is no longer split", class)
	}
	return fmt.Sprintf("%q is split by %s", class, strings.Join(by, ", "))
}
