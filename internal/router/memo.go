package router

import (
	"maps"
	"sync"
	"sync/atomic"
)

// maxMemo is as many classes as a gate remembers.
const maxMemo = 4096

// A Memo keeps what has been worked out for each of a program's routes. Reading it takes
// no lock, and allocates no string for the key. The zero value is ready to use.
type Memo[V any] struct {
	mu    sync.Mutex                   // held to replace table
	table atomic.Pointer[map[string]V] // never changed once it is stored
}

// Load returns the value that was stored under key.
func (m *Memo[V]) Load(key []byte) (v V, ok bool) {
	if table := m.table.Load(); table != nil {
		v, ok = (*table)[string(key)]
	}
	return v, ok
}

// Store keeps v, unless the Memo is full. It reports whether it did.
func (m *Memo[V]) Store(key []byte, v V) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := map[string]V{}
	if table := m.table.Load(); table != nil {
		if len(*table) >= maxMemo {
			return false
		}
		next = maps.Clone(*table)
	}
	next[string(key)] = v
	m.table.Store(&next)
	return true
}
