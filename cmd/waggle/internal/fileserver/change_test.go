//go:build unix

package fileserver

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestChangesShowWithinASecond(t *testing.T) {
	// Each change starts from a site whose d/a holds "old".
	for name, tt := range map[string]struct {
		change func(t *testing.T, site string)
		kind   kind
		body   string
	}{
		"rewritten": {body: "longer", change: func(t *testing.T, site string) {
			write(t, site, map[string]string{"d/a": "longer"})
		}},
		"rewritten with the same size and time": {body: "new", change: func(t *testing.T, site string) {
			write(t, site, map[string]string{"d/a": "new"})
			must(t, os.Chtimes(site+"/d/a", modified, modified))
		}},
		"renamed over": {body: "new", change: func(t *testing.T, site string) {
			write(t, site, map[string]string{"b": "new"})
			must(t, os.Chtimes(site+"/b", modified, modified))
			must(t, os.Rename(site+"/b", site+"/d/a"))
		}},
		"grown large": {kind: large, change: func(t *testing.T, site string) {
			must(t, os.Truncate(site+"/d/a", maxCachedFile+1))
		}},
		"deleted": {kind: refused, change: func(t *testing.T, site string) {
			must(t, os.Remove(site+"/d/a"))
		}},
		"now a directory": {kind: directory, change: func(t *testing.T, site string) {
			must(t, os.Remove(site+"/d/a"))
			write(t, site, map[string]string{"d/a/": ""})
		}},
		"moved outside, and linked": {kind: refused, change: func(t *testing.T, site string) {
			must(t, os.Rename(site+"/d", site+"-private"))
			must(t, os.Symlink(site+"-private", site+"/d"))
		}},
		"site deleted": {kind: refused, change: func(t *testing.T, site string) {
			must(t, os.RemoveAll(site))
		}},
		"site rebuilt": {body: "new", change: func(t *testing.T, site string) {
			must(t, os.RemoveAll(site))
			write(t, site, map[string]string{"d/a": "new"})
		}},
		"site linked to another release": {body: "new", change: func(t *testing.T, site string) {
			must(t, os.Rename(site, site+"-1"))
			must(t, os.Symlink(write(t, site+"-2", map[string]string{"d/a": "new"}), site))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			site := write(t, t.TempDir()+"/site", map[string]string{"d/a": "old"})
			must(t, os.Chtimes(site+"/d/a", modified, modified))
			awaitTick(t, site+"/d/a")
			written := time.Now()
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(written) + time.Hour) // so that versions are trusted
				c := newCountedCache(t, site, DefaultCacheSize)
				c.want(t, "/d/a", "old")
				tt.change(t, site)
				time.Sleep(time.Second)
				if f, err := c.get("/d/a"); err != nil || f.kind != tt.kind || string(f.body) != tt.body {
					t.Errorf("got %+v, %v", f, err)
				}
			})
		})
	}
}

// awaitTick returns once the file system's clock has passed name's last change.
func awaitTick(t *testing.T, name string) {
	changed := func(name string) int64 {
		info, err := os.Stat(name)
		must(t, err)
		return versionOf(info).changed
	}
	probe := t.TempDir()
	for last := changed(name); last != 0 && changed(probe) <= last; {
		must(t, os.Chmod(probe, 0o700))
	}
}

func TestNewFilesShowWithinASecond(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		c := newCountedCache(t, dir, DefaultCacheSize)
		if f, err := c.get("/a"); err != nil || f.kind != refused {
			t.Fatalf("got %+v, %v", f, err)
		}
		write(t, dir, map[string]string{"a": "a"})
		time.Sleep(time.Second)
		c.want(t, "/a", "a")
	})
}

func TestLargeFilesAreSentAsTheyAreNow(t *testing.T) {
	body := noise(maxCachedFile + 1)
	dir := write(t, t.TempDir(), map[string]string{"a": body})
	s := start(t, Config{Dir: dir})
	s.wantBody(t, "/a", body)
	write(t, dir, map[string]string{"a": "short"})
	s.wantBody(t, "/a", "short")
	must(t, os.Remove(dir+"/a"))
	s.wantStatus(t, 404, "/a")
}
