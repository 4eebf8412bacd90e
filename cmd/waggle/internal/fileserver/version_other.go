//go:build !linux && !darwin

package fileserver

import "io/fs"

// versionOf has no ctime on this system, so an expired entry is always read again,
// and the ETag of a large file follows only its size and modification time.
func versionOf(fs.FileInfo) version { return version{} }
