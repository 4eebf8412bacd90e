package fileserver

import (
	"io/fs"
	"syscall"
)

func versionOf(info fs.FileInfo) version {
	stat := info.Sys().(*syscall.Stat_t)
	return version{uint64(stat.Dev), stat.Ino, stat.Size, stat.Ctimespec.Nano()}
}
