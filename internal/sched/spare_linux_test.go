package sched

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// The runtime reads the affinity mask and the cgroup's limit in one place, and only the mask needs no privilege.
func TestTheCoresFollowTheLimit(t *testing.T) {
	var all, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil || all.Count() < 2 {
		t.Skip("this needs two CPUs", err)
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	withDefaultProcs(t, func(t *testing.T, cores int) {
		defer setAffinity(t, &all)
		defer Spare()()
		setAffinity(t, &one)
		awaitRecount()
		wantProcs(t, 1, 8)
		setAffinity(t, &all)
		awaitRecount()
		wantProcs(t, cores, 8*cores)
	})
}

// setAffinity sets every thread's mask. A thread may start meanwhile, so it goes on until none is new.
func setAffinity(t *testing.T, cpus *unix.CPUSet) {
	done := map[string]bool{}
	for before := -1; len(done) > before; {
		before = len(done)
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			t.Fatal(err)
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinity(id, cpus); err != nil && !errors.Is(err, unix.ESRCH) {
				t.Fatal(err)
			}
			done[thread.Name()] = true
		}
	}
}
