//go:build !unix

package sched

// parkUntilPolledLocked does nothing where os.Pipe bypasses the poller, as on
// Windows. Poll then only makes way for what the runtime's monitor has found.
func parkUntilPolledLocked() {}
