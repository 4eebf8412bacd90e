//go:build !unix

package proxy

// canPool is false because a socket cannot be read here without waiting. An
// http.Transport then carries every request.
const canPool = false

func isQuiet(uintptr) bool { return false }

func openFiles() int64 { return mostFiles }
