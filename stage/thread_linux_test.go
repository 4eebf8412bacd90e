package stage_test

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/waggle/waggle/stage"
)

// allowedCPUs returns the CPUs that the calling thread may use, as in "0-3,8".
func allowedCPUs() (string, error) {
	status, err := os.ReadFile("/proc/thread-self/status")
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	list, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(list), err
}

func isOneCPU(list string) bool {
	_, err := strconv.Atoi(list)
	return err == nil
}

func TestPinTiesEachProcessorToACPUOfItsOwn(t *testing.T) {
	all, err := allowedCPUs()
	if err != nil || all == "" || runtime.NumCPU() < 2 {
		t.Skipf("needs two CPUs: %q, %v", all, err)
	}
	for _, pin := range []bool{false, true} {
		bubble(t, stage.RuntimeConfig{Processors: 2, Pin: pin}, func(t *testing.T, rt *stage.Runtime) {
			look := stage.Each(func(context.Context, int) (string, error) { return allowedCPUs() })
			on := func(processors ...int) string {
				list, err := stage.Shared(rt, "look", look, stage.Config{Processors: processors}).Call(bg, 0)
				wantOK(t, err)
				return list
			}
			first, second := on(0), on(1)
			if pin {
				wantEqual(t, "one CPU each", isOneCPU(first) && isOneCPU(second) && first != second, true)
			} else {
				wantEqual(t, "all CPUs", first == all && second == all, true)
			}
			wantEqual(t, "a pooled handler has all CPUs", on() == all, true)
		})
	}
}
