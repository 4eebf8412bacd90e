//go:build !linux

package engine

// A thread would be a worker's hold on its operating system thread.
type thread struct{ pinned bool }

func (*thread) follow(int) {}
