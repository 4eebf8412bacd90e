//go:build unix

package fileserver

import (
	"bufio"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSymlinksStayInside(t *testing.T) {
	top := write(t, t.TempDir(), map[string]string{
		"secret": "no", "private/index.html": "no", "private/large": noise(maxCachedFile + 1),
		"www/a": "yes", "www/sub/b": "yes", "www/trap/": "",
	})
	for link, target := range map[string]string{
		"near": "a", "sub/up": "../a", "alias": "sub",
		"out": "../secret", "outdir": "../private", "absolute": top + "/secret", "chain": "out",
		"trap/index.html": "../../secret", "loop": "loop", "dangling": "nothing",
	} {
		must(t, os.Symlink(target, filepath.Join(top, "www", link)))
	}
	s := start(t, Config{Dir: top + "/www", Dotfiles: true, Listings: true})
	for _, target := range []string{"/near", "/sub/up", "/alias/b"} {
		s.wantBody(t, target, "yes")
	}
	s.wantStatus(t, 404, "/out", "/outdir", "/outdir/", "/outdir/large", "/absolute", "/chain", "/loop", "/dangling",
		"/../secret", "/%2e%2e/secret", "/sub/..%2f..%2fsecret")
	s.wantLinks(t, "/", "a", "alias/", "near", "sub/", "trap/")
	s.wantLinks(t, "/trap/")
}

func TestDotfiles(t *testing.T) {
	dir := write(t, t.TempDir()+"/.site", map[string]string{
		".env": "x", ".git/config": "x", "a/.svn/b/c": "x", "a/.hidden/index.html": "x", "a/b.c": "x",
		".well-known/acme-challenge/token": "x", ".well-known/.key": "x", ".well-known-not/a": "x", "a/.well-known/b": "x",
	})
	hidden := []string{"/.env", "/%2eenv", "/.git/config", "/a/.svn/b/c", "/a/.hidden/", "/a/../.env", "//.env",
		"/.well-known/.key", "/.well-known/../.env", "/.well-known-not/a", "/a/.well-known/b"}
	s := start(t, Config{Dir: dir, Listings: true})
	s.wantStatus(t, 404, hidden...)
	s.wantStatus(t, 404, "/.git", "/.git/", "/.env/")
	s.wantStatus(t, 200, "/a/b.c", "/.well-known/acme-challenge/token")
	s.wantLinks(t, "/", ".well-known/", "a/")
	s.wantLinks(t, "/a/", "b.c")

	start(t, Config{Dir: dir, Dotfiles: true}).wantStatus(t, 200, hidden...)
}

func TestListingsAreOffByDefault(t *testing.T) {
	s := start(t, Config{Dir: write(t, t.TempDir(), map[string]string{"bare/a": "a", "odd/index.html/b": "b", "docs/index.html": "docs"})})
	s.wantStatus(t, 404, "/", "//", "/bare", "/bare/", "/bare//", "/odd/", "/odd/index.html/")
	s.wantStatus(t, 301, "/docs", "/bare/a/")
	s.wantBody(t, "/docs/", "docs")
}

var anchor = regexp.MustCompile(`<a href="([^"<>]*)">([^<>]*)</a>`)

// wantLinks checks a listing's labels, and that each link leads to that name.
func (s site) wantLinks(t *testing.T, dir string, names ...string) {
	t.Helper()
	page := s.do(t, "GET", dir)
	links := anchor.FindAllStringSubmatch(page.body, -1)
	if page.status != 200 || len(links) != len(names) {
		t.Fatalf("%s: got %d %s, want links to %q", dir, page.status, page.body, names)
	}
	for i, link := range links {
		label, to := html.UnescapeString(link[2]), follow(t, dir, html.UnescapeString(link[1]))
		if label != names[i] || to != dir+names[i] {
			t.Errorf("%s: %q leads to %q, want %q", dir, label, to, names[i])
		}
	}
}

// follow returns the path to which a browser at from takes a link.
func follow(t *testing.T, from, link string) string {
	t.Helper()
	to, err := (&url.URL{Path: from}).Parse(link)
	must(t, err)
	return to.Path
}

func TestNamesStayText(t *testing.T) {
	names := []string{`"quoted"/`, "100%/", "<b>bold/", "a b/", "a#b/", "a&amp;b/", "a?b/", `b\c/`, "line\nbreak/", "note:1/", "é/"}
	files := map[string]string{}
	for _, name := range names {
		files[name+"index.html"] = name
	}
	s := start(t, Config{Dir: write(t, t.TempDir(), files), Listings: true})
	s.wantLinks(t, "/", names...)
	for _, name := range names {
		from := "/" + strings.TrimSuffix(name, "/")
		target := (&url.URL{Path: from}).String()
		if to := follow(t, from, s.do(t, "GET", target).header.Get("Location")); to != "/"+name {
			t.Errorf("%s redirects to %q", target, to)
		}
		s.wantBody(t, target+"/", name)
	}
}

func TestSpecialFilesDoNotExist(t *testing.T) {
	dir := t.TempDir()
	must(t, unix.Mkfifo(dir+"/fifo", 0o644))
	must(t, unix.Mkfifo(dir+"/index.html", 0o644))
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", dir+"/s")
	must(t, err)
	defer socket.Close()
	s := start(t, Config{Dir: dir, Listings: true})
	s.wantStatus(t, 404, "/fifo", "/fifo/", "/fifo/a", "/s")
	s.wantLinks(t, "/")

	if _, err := Listen(t.Context(), Config{Dir: dir + "/fifo", Addr: ":0"}); err == nil || !strings.HasSuffix(err.Error(), "not a directory") {
		t.Errorf("serving a FIFO: %v", err)
	}
}

func TestUnreadableFilesAreForbidden(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can read every file")
	}
	dir := write(t, t.TempDir(), map[string]string{"a": "a", "large": noise(maxCachedFile + 1), "docs/index.html": "docs", "shut/": ""})
	for _, name := range []string{"a", "large", "docs/index.html", "shut"} {
		must(t, os.Chmod(filepath.Join(dir, name), 0))
	}
	start(t, Config{Dir: dir, Listings: true}).wantStatus(t, 403, "/a", "/large", "/docs/", "/shut/", "/shut/a")
}

func TestLongNames(t *testing.T) {
	s := start(t, Config{Dir: t.TempDir()})
	s.wantStatus(t, 404, "/"+strings.Repeat("a", 300), strings.Repeat("/a", 2000), strings.Repeat("/a", maxName))
}

func TestLongHeader(t *testing.T) {
	s := start(t, Config{Dir: t.TempDir()})
	if got := s.do(t, "GET", "/", "Cookie: "+strings.Repeat("a", 80<<10)); got.status != 431 {
		t.Errorf("got %v", got)
	}
}

func TestOnlyGetAndHead(t *testing.T) {
	s := start(t, Config{Dir: write(t, t.TempDir(), map[string]string{"a": "a"})})
	for _, method := range []string{"POST", "PUT", "DELETE"} {
		if got := s.do(t, method, "/a"); got.status != 405 || got.header.Get("Allow") != "GET, HEAD" {
			t.Errorf("%s: %v", method, got)
		}
	}
}

func TestPipelinedRequestsFromAHalfClosedClient(t *testing.T) {
	bodies := map[string]string{"a": "a", "b": noise(6000), "c": noise(50_000), "d": noise(maxCachedFile + 1)}
	order := strings.Split("abcdcba", "")
	var requests strings.Builder
	for _, name := range order {
		requests.WriteString(request("/" + name))
	}
	c := start(t, Config{Dir: write(t, t.TempDir(), bodies)}).dial(t, requests.String())
	must(t, c.CloseWrite())
	responses := bufio.NewReader(c)
	for _, name := range order {
		resp, err := http.ReadResponse(responses, nil)
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || string(body) != bodies[name] {
			t.Errorf("%s: %s, %d bytes, %v", name, resp.Status, len(body), err)
		}
	}
}
