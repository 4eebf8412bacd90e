package fileserver

import (
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// A listing's key in the cache is its directory's name followed by listingSuffix.
	// That cannot clash with a file's key, as only the clean name "/" ends in a slash.
	listingSuffix = "/"

	maxListedNames = 250_000
)

var errTooManyNames = fmt.Errorf("a listing holds at most %d names", maxListedNames)

// list returns a page of links to what dir serves.
func (d disk) list(dir string) (*file, error) {
	f, info, err := d.open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if !info.IsDir() {
		return nil, fs.ErrNotExist
	}
	entries, err := f.ReadDir(maxListedNames + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(entries) > maxListedNames {
		return nil, errTooManyNames
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })

	page := []byte("<!doctype html>\n<meta name=\"viewport\" content=\"width=device-width\">\n<pre>\n")
	for _, e := range entries {
		if label, ok := d.label(dir, e); ok {
			link := url.URL{Path: label}
			page = fmt.Appendf(page, "<a href=\"%s\">%s</a>\n", html.EscapeString(link.String()), html.EscapeString(label))
		}
	}
	// A listing has no modification time. The directory's own does not change when a symlink's target does.
	return smallFile(append(page, "</pre>\n"...), "text/html; charset=utf-8", time.Time{}), nil
}

// label returns how a listing shows e, and whether it does.
func (d disk) label(dir string, e fs.DirEntry) (string, bool) {
	name, mode := path.Join(dir, e.Name()), e.Type()
	if d.hides(name) {
		return "", false
	}
	if mode == fs.ModeSymlink {
		info, err := d.stat(name)
		if err != nil {
			return "", false
		}
		mode = info.Mode()
	}
	if mode.IsDir() {
		return e.Name() + "/", true
	}
	return e.Name(), servable(mode)
}
