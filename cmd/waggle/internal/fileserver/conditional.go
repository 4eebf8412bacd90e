package fileserver

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// contentTag returns a strong ETag that depends only on the bytes, so it is
// the same in every release and on every server.
func contentTag(content []byte) string {
	return `"` + strconv.FormatUint(xxhash.Sum64(content), 16) + `"`
}

// versionTag returns the ETag of a file that is too large to hash. The file
// must not be read until this returns.
//
// A second write within one tick of the file system's clock would leave the
// version unchanged. So if the file has only just changed, this waits for the
// tick to pass, and any write that the response misses gives a new tag.
func versionTag(info fs.FileInfo) string {
	v := versionOf(info)
	tick := fineClockTick
	if v.changed%int64(time.Second) == 0 {
		tick = coarseClockTick
	}
	if age := time.Since(time.Unix(0, v.changed)); age >= 0 && age < tick {
		time.Sleep(tick - age)
	}
	return contentTag(fmt.Append(nil, v, info.Size(), info.ModTime().UnixNano()))
}

// serveContent is [http.ServeContent] with an ETag, and with dates that must
// match exactly. ServeContent alone takes a file that is older than the
// client's copy for unchanged, which is wrong after a rollback.
func serveContent(w http.ResponseWriter, r *http.Request, name, tag string, modified time.Time, content io.ReadSeeker) {
	differs := func(header string) bool {
		value := r.Header.Get(header)
		if value == "" { // failing to parse it would allocate
			return false
		}
		date, err := http.ParseTime(value)
		return err == nil && isKnown(modified) && date.Unix() != modified.Unix()
	}
	w.Header().Set("Etag", tag)
	if differs("If-Unmodified-Since") && r.Header.Get("If-Match") == "" { // a tag overrides a date
		w.Header().Set("Last-Modified", modified.UTC().Format(http.TimeFormat))
		w.WriteHeader(http.StatusPreconditionFailed)
		return
	}
	if differs("If-Modified-Since") {
		r = r.Clone(r.Context())
		r.Header.Del("If-Modified-Since")
	}
	http.ServeContent(w, r, name, modified, content)
}

// isKnown reports whether [http.ServeContent] would send t as Last-Modified.
func isKnown(t time.Time) bool { return !t.IsZero() && !t.Equal(time.Unix(0, 0)) }
