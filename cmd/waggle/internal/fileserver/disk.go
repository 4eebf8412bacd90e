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

	// A file that changed less than a clock tick ago could change again and keep
	// its version. The coarse tick is FAT's, the longest of any file system. The
	// fine one covers those that record fractions of a second.
	coarseClockTick = 2 * time.Second
	fineClockTick   = 20 * time.Millisecond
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

// A readRequest is the disk stage's input.
type readRequest struct {
	name   string
	cached *file // returned as it is if the file has not changed; may be nil
}

// read is the disk stage's handler. It returns an error only for a temporary
// failure that must not be cached, such as running out of file descriptors.
func (d disk) read(_ context.Context, in readRequest) (f *file, err error) {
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

func (d disk) load(in readRequest) (*file, error) {
	if in.cached != nil && in.cached.version != (version{}) {
		if info, err := d.stat(in.name); err == nil && versionOf(info) == in.cached.version {
			return in.cached, nil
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
	if v := versionOf(info); began.Sub(time.Unix(0, v.changed)) >= coarseClockTick {
		loaded.version = v
	}
	return loaded, nil
}
