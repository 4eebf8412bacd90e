package fileserver

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// maxCachedFile is the largest file kept in memory. Beyond it, sendfile
	// is as fast, and leaves the room to smaller files.
	maxCachedFile = 256 << 10

	// maxName is the longest name looked for: Linux's PATH_MAX.
	maxName = 4096

	// clockTick is the coarsest timestamp of a file system, FAT's. A file that
	// changed less than this ago could change again and keep its version.
	clockTick = 2 * time.Second
)

// A disk reads the served directory. Its names are clean, and begin with a slash.
type disk struct {
	*root
	dotfiles bool
}

// hides reports whether name is, or is under, a dotfile that is not served.
// The exception is /.well-known, which exists to be public (RFC 8615).
func (d disk) hides(name string) bool {
	if rest, ok := strings.CutPrefix(name, "/.well-known"); ok && (rest == "" || rest[0] == '/') {
		name = rest
	}
	return !d.dotfiles && strings.Contains(name, "/.")
}

// A reading is the disk stage's input.
type reading struct {
	name  string
	known *file // returned as it is if the file has not changed; may be nil
}

// read is the disk stage's handler. Its errors are those that may pass, and
// so must not be cached, such as running out of file descriptors.
func (d disk) read(_ context.Context, in reading) (f *file, err error) {
	if dir, ok := strings.CutSuffix(in.name, listingSuffix); ok && dir != "" {
		f, err = d.list(dir)
	} else {
		f, err = d.load(in)
	}
	for _, refusal := range []error{fs.ErrNotExist, fs.ErrPermission, errTooManyNames} {
		if errors.Is(err, refusal) {
			return &file{kind: refused, refusal: refusal}, nil
		}
	}
	return f, err
}

func (d disk) load(in reading) (*file, error) {
	if in.known != nil && in.known.version != (version{}) {
		if info, err := d.stat(in.name); err == nil && versionOf(info) == in.known.version {
			return in.known, nil
		}
	}
	began := time.Now()
	f, info, err := d.open(in.name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch {
	case info.IsDir():
		return &file{kind: directory}, nil
	case info.Size() > maxCachedFile:
		return &file{kind: large}, nil
	}

	// Grow rounds the capacity up to what the allocator gives, which the cache counts.
	body := slices.Grow([]byte(nil), int(info.Size()))[:info.Size()]
	n, err := f.ReadAt(body, 0)
	if err != nil && !errors.Is(err, io.EOF) { // a file may shrink as it is read
		return nil, err
	}
	body = body[:n]
	contentType := mime.TypeByExtension(path.Ext(in.name))
	if contentType == "" {
		contentType = http.DetectContentType(body)
	}
	loaded := smallFile(body, contentType, info.ModTime())
	if v := versionOf(info); began.Sub(time.Unix(0, v.changed)) >= clockTick {
		loaded.version = v
	}
	return loaded, nil
}
