package spool

import (
	"math/bits"
	"sync"
)

// spares has a pool for each power of two up to Memory.
var spares = make([]sync.Pool, bits.Len(Memory))

// grow makes room in memory for n more bytes, in a buffer that another spool has given back.
func (s *Spool) grow(n int) {
	needed := len(s.memory) + n
	if needed <= cap(s.memory) {
		return
	}
	power := bits.Len(uint(needed - 1))
	larger, _ := spares[power].Get().(*[]byte)
	if larger == nil {
		larger = new(make([]byte, 0, 1<<power))
	}
	moved := append(*larger, s.memory...)
	s.giveBack()
	s.memory, s.borrowed = moved, larger
}

func (s *Spool) giveBack() {
	if s.borrowed != nil {
		spares[bits.Len(uint(cap(*s.borrowed)-1))].Put(s.borrowed)
		s.memory, s.borrowed = nil, nil
	}
}
