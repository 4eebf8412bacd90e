package fileserver

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/serving"
)

const indexPage = "index.html"

// A handler decides what a URL means, as [http.FileServer] does.
type handler struct {
	cache    *cache
	disk     disk
	listings bool
	log      *slog.Logger
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := serving.Use(r)
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "405 Method Not Allowed", http.StatusMethodNotAllowed)
		return
	}
	name, f, err := h.resolve(r.URL.Path)
	switch {
	case err != nil:
		h.fail(w, r, err)
	case f == nil:
		// Escaped, or a name such as "100%" or "a?b" would lead elsewhere.
		w.Header().Set("Location", (&url.URL{Path: name, RawQuery: r.URL.RawQuery}).String())
		w.WriteHeader(http.StatusMovedPermanently)
	case f.kind == large:
		h.stream(w, r, name)
	case wantsWhole(r):
		c.Gather(w, func() { sendWhole(w, f) })
	default:
		serveContent(w, r, name, f.etag[0], f.modified, bytes.NewReader(f.body))
	}
}

// resolve returns the file to send for a URL's path, and its name. With no file,
// the name is a relative path to redirect to.
func (h *handler) resolve(urlPath string) (string, *file, error) {
	if !strings.HasPrefix(urlPath, "/") {
		urlPath = "/" + urlPath
	}
	if strings.HasSuffix(urlPath, "/"+indexPage) {
		return "./", nil, nil
	}
	name, slash := path.Clean(urlPath), strings.HasSuffix(urlPath, "/")
	if !slash {
		if f, err := h.find(name); err != nil || f.kind != directory {
			return name, f, err
		}
		if _, _, err := h.pageOf(name); err != nil {
			return "", nil, err
		}
		return path.Base(urlPath) + "/", nil, nil
	}
	page, f, err := h.pageOf(name)
	if err != nil && path.Base(urlPath) != "." {
		if f, notFile := h.find(name); notFile == nil && f.kind != directory {
			return "../" + path.Base(urlPath), nil, nil
		}
	}
	return page, f, err
}

// pageOf returns a directory's index page, or else its listing.
func (h *handler) pageOf(dir string) (string, *file, error) {
	index := path.Join(dir, indexPage)
	f, err := h.find(index)
	if err == nil && f.kind == directory {
		f, err = nil, fs.ErrNotExist
	}
	if h.listings && errors.Is(err, fs.ErrNotExist) {
		f, err = h.find(dir + listingSuffix)
	}
	return index, f, err
}

func (h *handler) find(name string) (*file, error) {
	if len(name) > maxName || h.disk.hides(name) {
		return nil, fs.ErrNotExist
	}
	f, err := h.cache.get(name)
	if err == nil && f.kind == refused {
		return nil, f.refusal
	}
	return f, err
}

// sendWhole does what serveContent would, without formatting the headers or copying the body.
func sendWhole(w http.ResponseWriter, f *file) {
	header := w.Header()
	header["Content-Type"] = f.contentType[:]
	header["Accept-Ranges"] = acceptRanges[:]
	header["Content-Length"] = f.contentLength[:]
	header["Etag"] = f.etag[:]
	if f.lastModified[0] != "" {
		header["Last-Modified"] = f.lastModified[:]
	}
	_, _ = w.Write(f.body) // net/http closes a connection that fails
}

var acceptRanges = [1]string{"bytes"}

// wantsWhole reports whether r is a GET with no range and no condition.
func wantsWhole(r *http.Request) bool {
	for key := range r.Header {
		if key == "Range" || strings.HasPrefix(key, "If-") {
			return false
		}
	}
	return r.Method == http.MethodGet
}

// stream answers from the disk, with the file as it is now.
func (h *handler) stream(w http.ResponseWriter, r *http.Request, name string) {
	f, info, err := h.disk.open(name)
	if err != nil {
		h.fail(w, r, err)
		return
	}
	defer f.Close()
	if info.IsDir() {
		h.fail(w, r, fs.ErrNotExist)
		return
	}
	serveContent(w, r, name, versionTag(info), info.ModTime(), f)
}

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		http.NotFound(w, r)
	case errors.Is(err, fs.ErrPermission):
		http.Error(w, "403 Forbidden", http.StatusForbidden)
	case errors.Is(err, errTooManyNames):
		http.Error(w, "403 Forbidden: "+errTooManyNames.Error(), http.StatusForbidden)
	case errors.Is(err, waggle.ErrRoomFull):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "503 Service Unavailable", http.StatusServiceUnavailable)
	default:
		h.log.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		http.Error(w, "500 Internal Server Error", http.StatusInternalServerError)
	}
}
