package engine

import (
	"sync"

	"github.com/waggle/waggle"
)

// A mutex spins for some microseconds before it sleeps. Ours are held for about
// that long, and a goroutine that sleeps on one is queued behind the one that
// woke it: it takes an idle CPU about 70 µs to steal it from there.
type mutex struct{ sync.Mutex }

func (m *mutex) Lock() {
	if !m.TryLock() {
		m.lockContended()
	}
}

const (
	spinTries = 100
	spinPause = 512 // the most turns of an empty loop between tries
)

func (m *mutex) lockContended() {
	for try := range spinTries {
		for range min(16<<min(try, 8), spinPause) { //nolint:revive // leaves the holder its cache line
		}
		if m.TryLock() {
			return
		}
		if try == 8 && waggle.Cores() == 1 {
			break
		}
	}
	m.Mutex.Lock()
}
