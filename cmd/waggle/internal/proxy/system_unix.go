//go:build unix

package proxy

import "golang.org/x/sys/unix"

// openFiles returns how many files the process may have open.
func openFiles() int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return mostFiles
	}
	return int64(min(limit.Cur, mostFiles))
}
