package engine

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// A thread is a worker's hold on its operating system thread. A worker that
// ends while pinned takes its thread with it, so no other goroutine inherits the pin.
type thread struct {
	pinnedFor *processor
	allowed   unix.CPUSet // before it was pinned
}

// follow pins the calling goroutine to p's CPU, or frees it if p is nil.
// Pinning is only a hint: where the system refuses, the work still runs.
func (t *thread) follow(p *processor) {
	if p == t.pinnedFor {
		return
	}
	if t.pinnedFor == nil {
		runtime.LockOSThread()
		if unix.SchedGetaffinity(0, &t.allowed) != nil {
			runtime.UnlockOSThread()
			return
		}
	}
	if p == nil {
		if unix.SchedSetaffinity(0, &t.allowed) == nil {
			runtime.UnlockOSThread()
			t.pinnedFor = nil
		}
		return
	}
	var one unix.CPUSet
	one.Set(nthCPU(&t.allowed, p.id%t.allowed.Count()))
	_ = unix.SchedSetaffinity(0, &one)
	t.pinnedFor = p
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
