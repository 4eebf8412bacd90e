//go:build !linux && !darwin

package fileserver

import "io/fs"

// versionOf has no ctime to go by, so a stale entry is always read again.
func versionOf(fs.FileInfo) version { return version{} }
