//go:build unix

package sched

import (
	"os"
	"syscall"
)

// parking is opened at first need, and guarded by poller.mu.
var parking *pipe

// parkUntilPolledLocked returns once a P or the runtime's monitor has polled the network.
// With no descriptor to be had it returns at once, and the next call tries again.
func parkUntilPolledLocked() {
	if parking == nil {
		parking = openPipe()
	}
	if parking != nil && !parking.park() {
		parking.close()
		parking = nil
	}
}

// A pipe parks a goroutine on a descriptor that is ready already. Only a poll can
// find that out, and it collects the sockets that are ready too.
type pipe struct {
	r, w     *os.File
	raw      syscall.RawConn    // of r
	step     func(uintptr) bool // writeThenWait, bound once so that parking allocates nothing
	token    [1]byte
	written  bool
	writeErr error
}

func openPipe() *pipe {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	p := &pipe{r: r, w: w}
	p.step = p.writeThenWait
	p.raw, _ = r.SyscallConn() // fails only for a nil file
	return p
}

// park reports whether the pipe worked. It leaves it empty, so that the next write is a new event.
func (p *pipe) park() bool {
	p.written = false
	if p.raw.Read(p.step) != nil || p.writeErr != nil {
		return false
	}
	_, err := p.r.Read(p.token[:])
	return err == nil
}

// writeThenWait reports whether the raw read is done. The write must come from inside
// that read, which begins by forgetting earlier events.
func (p *pipe) writeThenWait(uintptr) bool {
	if p.written {
		return true
	}
	p.written = true
	_, p.writeErr = p.w.Write(p.token[:])
	return p.writeErr != nil
}

func (p *pipe) close() {
	p.r.Close()
	p.w.Close()
}
