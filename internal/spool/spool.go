// Package spool holds bodies for the proxy and the Caddy module, so that no upstream waits on a client.
package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"
)

// The bounds, in bytes.
const (
	Memory      = 256 << 10 // of one body; the rest goes to a file
	totalMemory = 256 << 20 // of all bodies
	Total       = 4 << 30   // the usual quota
	// MaxAhead bounds what is fetched for one slow client.
	MaxAhead = 1 << 30
	// MaxDiscard bounds what is read for a client that has left. An upstream that
	// has sent this much more is only sending, and stops when we close.
	MaxDiscard = 16 << 20
)

// A Quota is the bytes that spools may still take, in memory and in all.
type Quota struct{ memory, total allowance }

// Init makes space for so many bytes.
func (r *Quota) Init(total int64) {
	r.memory.Store(totalMemory)
	r.total.Store(total)
}

// Left returns the bytes that may still be taken.
func (r *Quota) Left() int64 { return r.total.Load() }

// InMemory returns the bytes that spools hold in memory.
func (r *Quota) InMemory() int64 { return totalMemory - r.memory.Load() }

type allowance struct{ atomic.Int64 }

func (a *allowance) take(n int) bool {
	if a.Add(int64(-n)) >= 0 {
		return true
	}
	a.Add(int64(n))
	return false
}

var errQuota = errors.New("the space for bodies is full")

// A Spool holds a body: its start in memory, and the rest in a file with no name.
type Spool struct {
	Quota *Quota
	// Recycle has spools reuse their memory. What Start and Reader return then lasts only until the next change.
	Recycle bool

	memory   []byte
	borrowed *[]byte // the buffer under that, if it is recycled
	file     *os.File
	filed    int64
	last     []byte // what Add could not store
}

// Start returns the part that is in memory.
func (s *Spool) Start() []byte { return s.memory }

// Size returns how many bytes it holds.
func (s *Spool) Size() int64 { return int64(len(s.memory)) + s.filed + int64(len(s.last)) }

// Add appends p. After an error the spool still holds all of p, but takes no more.
func (s *Spool) Add(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	err := errQuota
	if s.Quota.total.take(len(p)) {
		if err = s.store(p); err == nil {
			return nil
		}
		s.Quota.total.Add(int64(len(p)))
	}
	s.last = bytes.Clone(p)
	return err
}

func (s *Spool) store(p []byte) (err error) {
	if s.file == nil {
		if len(s.memory)+len(p) <= Memory && s.Quota.memory.take(len(p)) {
			if s.Recycle {
				s.grow(len(p))
			}
			s.memory = append(s.memory, p...)
			return nil
		}
		if s.file, err = os.CreateTemp("", "waggle-body-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing; Windows refuses
	}
	if _, err = s.file.Write(p); err == nil {
		s.filed += int64(len(p))
	}
	return err
}

// ReadPart may stop short at the end of a part, with no error.
func (s *Spool) ReadPart(p []byte, at int64) (int, error) {
	if at < int64(len(s.memory)) {
		return copy(p, s.memory[at:]), nil
	}
	if at -= int64(len(s.memory)); at < s.filed {
		return s.file.ReadAt(p[:min(int64(len(p)), s.filed-at)], at)
	}
	return copy(p, s.last[at-s.filed:]), nil
}

// Reader reads from the start, once nothing more will be added.
func (s *Spool) Reader() io.Reader {
	if s.file == nil && s.last == nil {
		return bytes.NewReader(s.memory) // which a Transport sends with the header
	}
	return io.MultiReader(bytes.NewReader(s.memory), io.NewSectionReader(s.file, 0, s.filed), bytes.NewReader(s.last))
}

// Reset empties the spool, which can then take more.
func (s *Spool) Reset() {
	quota := s.Quota
	s.Close()
	*s = Spool{Quota: quota, Recycle: s.Recycle}
}

// Close gives back the space.
func (s *Spool) Close() {
	if s.Quota == nil {
		return
	}
	s.Quota.memory.Add(int64(len(s.memory)))
	s.Quota.total.Add(int64(len(s.memory)) + s.filed)
	s.Quota = nil
	s.giveBack()
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name()) // for Windows
	}
}
