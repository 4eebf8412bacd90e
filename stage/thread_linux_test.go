package stage_test

import (
	"context"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/waggle/waggle/stage"
)

func allowedCPUs() (set unix.CPUSet, err error) {
	err = unix.SchedGetaffinity(0, &set)
	return set, err
}

func TestPinTiesEachProcessorToACPUOfItsOwn(t *testing.T) {
	all, err := allowedCPUs()
	if err != nil || all.Count() < 2 {
		t.Skipf("needs two CPUs: %d, %v", all.Count(), err)
	}
	for _, pin := range []bool{false, true} {
		bubble(t, stage.RuntimeConfig{Processors: 2, Pin: pin}, func(t *testing.T, rt *stage.Runtime) {
			look := stage.Each(func(context.Context, int) (unix.CPUSet, error) { return allowedCPUs() })
			on := func(processors ...int) unix.CPUSet {
				set, err := stage.Shared(rt, "look", look, stage.Config{Processors: processors}).Call(bg, 0)
				wantOK(t, err)
				return set
			}
			first, second := on(0), on(1)
			if pin {
				wantEqual(t, "one CPU each", first.Count() == 1 && second.Count() == 1 && first != second, true)
			} else {
				wantEqual(t, "all CPUs", first == all && second == all, true)
			}
			wantEqual(t, "a pooled handler has all CPUs", on() == all, true)
		})
	}
}
