//go:build !unix

package proxy

func openFiles() int64 { return mostFiles }
