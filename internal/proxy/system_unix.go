//go:build unix

package proxy

import (
	"errors"

	"golang.org/x/sys/unix"
)

// canPool says that isQuiet works here.
const canPool = true

// isQuiet reports whether a socket is open, with nothing to read. If it is not,
// it is of no more use.
func isQuiet(fd uintptr) bool {
	var b [1]byte
	_, err := unix.Read(int(fd), b[:])
	return errors.Is(err, unix.EAGAIN)
}

// openFiles returns how many files the process may have open.
func openFiles() int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return mostFiles
	}
	return int64(min(limit.Cur, mostFiles))
}
