package fileserver

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var modified = time.Date(2020, 5, 17, 10, 30, 0, 5e8, time.UTC)

func date(offset time.Duration) string { return modified.Add(offset).Format(http.TimeFormat) }

// A pair is our server and http.FileServer, on one directory.
type pair struct {
	ours, theirs site
	names        []string
}

func newPair(t *testing.T, c Config) pair {
	files := map[string]string{
		"index.html": "<h1>home</h1>", "empty": "", "empty.css": "", "a.txt": "0123456789", "UPPER.JSON": "{}",
		"page": "<html>sniffed", "image": "\x89PNG\r\n\x1a\n", "odd.unknown": "text", "epoch.js": "0",
		"docs/index.html": "docs", "docs/deep/x.svg": "<svg/>", "bare/y.wasm": "y", "bare/sub/": "",
		"big/index.html": noise(maxCachedFile + 7), "big/sniffed": "%PDF-" + noise(maxCachedFile),
	}
	// Around each size at which the way of sending changes.
	for _, size := range []int{511, 512, 2048, 2049, 3900, 4096, 7900, 8100, 8192, 8193, 40_000, maxCachedFile, maxCachedFile + 1} {
		files[fmt.Sprintf("sizes/%d.bin", size)] = noise(size)
	}
	c.Dir = write(t, t.TempDir(), files)
	for name := range files {
		must(t, os.Chtimes(filepath.Join(c.Dir, name), modified, modified))
	}
	must(t, os.Chtimes(filepath.Join(c.Dir, "epoch.js"), modified, time.Unix(0, 0)))
	standard := httptest.NewServer(http.FileServer(http.Dir(c.Dir)))
	t.Cleanup(standard.Close)
	return pair{start(t, c), newSite(t, standard.Listener.Addr()), slices.Sorted(maps.Keys(files))}
}

// compare sends both servers one request, and returns the status.
func (p pair) compare(t *testing.T, method, target string, headers ...string) int {
	t.Helper()
	got, want := p.ours.do(t, method, target, headers...), p.theirs.do(t, method, target, headers...)
	if plain := p.theirs.do(t, "GET", target); strings.HasPrefix(plain.body, "<!doctype html>") {
		// A listing's headers are our own.
		if got := p.ours.do(t, "GET", target); got.status != 200 || got.body != plain.body {
			t.Errorf("listing %s:\n got %v\nwant %v", target, got, plain)
		}
	} else if want.status == 500 && strings.Contains(plain.body, "non-directory") {
		if got.status != 404 { // such as /a.txt/./, which is no fault of the server's
			t.Errorf("%s %s: got %v, want 404", method, target, got)
		}
	} else if !reflect.DeepEqual(normal(got), normal(want)) {
		t.Errorf("%s %s %q:\n got %v\nwant %v", method, target, headers, got, want)
	}
	return got.status
}

// normal removes what differs between any two responses, and the ETag, which
// http.FileServer lacks. In a 304 the ETag takes the place of Last-Modified.
func normal(r response) response {
	r.header.Del("Date")
	r.header.Del("ETag")
	if r.status == http.StatusNotModified {
		r.header.Del("Last-Modified")
	}
	if kind, params, _ := mime.ParseMediaType(r.header.Get("Content-Type")); kind == "multipart/byteranges" {
		r.header.Set("Content-Type", kind)
		r.body = strings.ReplaceAll(r.body, params["boundary"], "")
	}
	return r
}

var conditions = []string{
	"Range: bytes=0-0", "Range: bytes=2-5", "Range: bytes=-3", "Range: bytes=600-", "Range: bytes=0-1,4-9000",
	"Range: bytes=99999999-", "Range: bytes=5-2", "Range: lines=1-2", "Range: bytes=0-,0-",
	"If-Modified-Since: " + date(0), "If-Modified-Since: " + date(-time.Second), "If-Modified-Since: soon",
	"If-Unmodified-Since: " + date(0), "If-Unmodified-Since: " + date(-time.Second),
	"If-None-Match: *", `If-None-Match: "x"`, "If-Match: *", `If-Match: "x"`,
	"If-Range: " + date(0), "If-Range: " + date(time.Hour), `If-Range: "x"`, "Accept-Encoding: gzip",
}

func TestAnswersAsFileServer(t *testing.T) {
	p := newPair(t, Config{Listings: true})
	targets := []string{
		"/", "/?q=1", "/docs", "/docs?a=b%20c", "/docs/", "/docs/index.html?x", "/docs/index.html/", "/nowhere/index.html",
		"/bare", "/bare/", "/bare/sub/", "/big/", "/a.txt/", "/a.txt/?q", "/a.txt/./", "/a.txt/.//", "/a.txt/b", "/a.txt/b/", "/missing", "/missing/",
		"//a.txt", "//docs", "/docs//deep/./x.svg", "/docs/../a.txt", "/../a.txt", "/docs/.", "/docs/deep/..", "/%61.txt",
		"/docs%2Fdeep%2Fx.svg", "/a%00.txt", "/%ff", `/docs%5Cindex.html`,
	}
	for _, name := range p.names {
		targets = append(targets, "/"+name)
	}
	for _, method := range []string{"GET", "HEAD"} {
		for _, target := range targets {
			p.compare(t, method, target)
		}
		for _, target := range []string{"/", "/a.txt", "/empty", "/epoch.js", "/sizes/40000.bin", "/big/", "/missing"} {
			for _, condition := range conditions {
				p.compare(t, method, target, condition)
			}
		}
	}
}

func TestAnswersRandomRequestsAsFileServer(t *testing.T) {
	p := newPair(t, Config{Listings: true, CacheSize: minCacheSize})
	random := rand.New(rand.NewPCG(3, 5))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	seen := map[int]bool{}
	for range 1000 {
		parts := strings.Split(pick(p.names...), "/")
		for i, part := range parts {
			if random.IntN(8) == 0 {
				part = pick("", "docs", "bare", "index.html", "missing")
			}
			parts[i] = pick("/", "/", "/", "/", "//", "/./", "/docs/../", "/../") + part
		}
		target := strings.Join(parts, "") + pick("", "", "", "", "", "/", "?a=1", "/?a")
		var headers []string
		for range random.IntN(3) {
			span := fmt.Sprintf("Range: bytes=%d-%d", random.IntN(1<<random.IntN(19)), random.IntN(1<<19))
			headers = append(headers, pick(span, pick(conditions...), pick(conditions...)))
		}
		seen[p.compare(t, pick("GET", "GET", "HEAD"), target, headers...)] = true
	}
	if got, want := slices.Sorted(maps.Keys(seen)), []int{200, 206, 301, 304, 404, 412, 416}; !slices.Equal(got, want) {
		t.Errorf("the requests reached statuses %v, want %v", got, want)
	}
}
