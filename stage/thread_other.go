//go:build !linux

package stage

// A thread would be a worker's hold on its operating system thread.
type thread struct{}

func (*thread) follow(*processor) {}
