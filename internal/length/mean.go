package length

import "time"

// memory is about how many recent samples a Mean reflects.
const memory = 16

// A Mean is the plain mean of its first few samples, and a moving one after.
type Mean struct {
	value   time.Duration
	samples uint64
}

// Add takes in one sample.
func (m *Mean) Add(d time.Duration) {
	if m.samples++; m.samples < memory {
		m.value += (d - m.value) / time.Duration(m.samples)
	} else {
		m.value += (d - m.value) / memory
	}
}

// Samples returns how many samples were added.
func (m *Mean) Samples() uint64 { return m.samples }

// Value returns the mean. It is never zero, though a fake clock measures zero.
func (m *Mean) Value() time.Duration { return max(m.value, 1) }
