package engine

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// A thread is a worker's hold on its operating system thread. A worker that
// ends while pinned takes its thread with it, so no other goroutine inherits the pin.
type thread struct {
	pinned    bool
	processor int
	allowed   unix.CPUSet // before it was pinned
}

// follow pins the calling goroutine to p's CPU, or frees it if there is no p.
// Pinning is only a hint: where the system refuses, the work still runs.
func (t *thread) follow(p int) {
	if t.pinned && p == t.processor || !t.pinned && p == noProcessor {
		return
	}
	if !t.pinned {
		runtime.LockOSThread()
		if unix.SchedGetaffinity(0, &t.allowed) != nil {
			runtime.UnlockOSThread()
			return
		}
	}
	if p == noProcessor {
		if unix.SchedSetaffinity(0, &t.allowed) == nil {
			runtime.UnlockOSThread()
			t.pinned = false
		}
		return
	}
	var one unix.CPUSet
	one.Set(nthCPU(&t.allowed, p%t.allowed.Count()))
	_ = unix.SchedSetaffinity(0, &one)
	t.pinned, t.processor = true, p
}

func nthCPU(set *unix.CPUSet, n int) int {
	for cpu := 0; ; cpu++ {
		if set.IsSet(cpu) {
			if n--; n < 0 {
				return cpu
			}
		}
	}
}
