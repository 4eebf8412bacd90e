package proxy

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"
)

const (
	spoolMemory = 256 << 10 // of one body; the rest goes to a file
	totalMemory = 256 << 20 // of all bodies
)

// A quota is the bytes that spools may still take, in memory and in all.
type quota struct{ memory, total allowance }

func (r *quota) init(total int64) {
	r.memory.Store(totalMemory)
	r.total.Store(total)
}

type allowance struct{ atomic.Int64 }

func (a *allowance) take(n int) bool {
	if a.Add(int64(-n)) >= 0 {
		return true
	}
	a.Add(int64(n))
	return false
}

var errQuota = errors.New("the space for bodies is full")

// A spool holds a body: its start in memory, and the rest in a file with no name.
type spool struct {
	quota  *quota
	memory []byte
	file   *os.File
	filed  int64
	last   []byte // what add could not store
}

func (s *spool) size() int64 { return int64(len(s.memory)) + s.filed + int64(len(s.last)) }

// add appends p. After an error the spool still holds all of p, but takes no more.
func (s *spool) add(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	err := errQuota
	if s.quota.total.take(len(p)) {
		if err = s.store(p); err == nil {
			return nil
		}
		s.quota.total.Add(int64(len(p)))
	}
	s.last = bytes.Clone(p)
	return err
}

func (s *spool) store(p []byte) (err error) {
	if s.file == nil {
		if len(s.memory)+len(p) <= spoolMemory && s.quota.memory.take(len(p)) {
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

// readAt may stop short at the end of a part, with no error.
func (s *spool) readAt(p []byte, at int64) (int, error) {
	if at < int64(len(s.memory)) {
		return copy(p, s.memory[at:]), nil
	}
	if at -= int64(len(s.memory)); at < s.filed {
		return s.file.ReadAt(p[:min(int64(len(p)), s.filed-at)], at)
	}
	return copy(p, s.last[at-s.filed:]), nil
}

// reader reads from the start, once nothing more will be added.
func (s *spool) reader() io.Reader {
	if s.file == nil && s.last == nil {
		return bytes.NewReader(s.memory) // which a Transport sends with the header
	}
	return io.MultiReader(bytes.NewReader(s.memory), io.NewSectionReader(s.file, 0, s.filed), bytes.NewReader(s.last))
}

// reset empties the spool, which can then take more.
func (s *spool) reset() {
	quota := s.quota
	s.close()
	*s = spool{quota: quota}
}

func (s *spool) close() {
	if s.quota == nil {
		return
	}
	s.quota.memory.Add(int64(len(s.memory)))
	s.quota.total.Add(int64(len(s.memory)) + s.filed)
	s.quota = nil
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name()) // for Windows
	}
}
