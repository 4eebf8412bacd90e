package fileserver

import (
	"net/http"
	"strconv"
	"time"
)

// A file is what the disk stage found at a name. It never changes, so responses share it.
type file struct {
	kind    kind
	refusal error // the reason, if kind is refused

	// The rest is for a small file.
	body     []byte
	modified time.Time
	version  version // zero if the file could change and keep its version

	contentType, contentLength, lastModified, etag [1]string // ready for use as header values
}

type kind uint8

const (
	small kind = iota // its body is in memory
	large             // each request streams it from the disk
	directory
	refused
)

// A version differs after any change to a file, even one that restores its
// size and modification time.
type version struct {
	device, inode uint64
	size          int64
	changed       int64 // ctime, in nanoseconds since 1970
}

func smallFile(body []byte, contentType string, modified time.Time) *file {
	f := &file{body: body, modified: modified}
	f.contentType[0] = contentType
	f.contentLength[0] = strconv.Itoa(len(body))
	f.etag[0] = contentTag(body)
	if isKnown(modified) {
		f.lastModified[0] = modified.UTC().Format(http.TimeFormat)
	}
	return f
}
