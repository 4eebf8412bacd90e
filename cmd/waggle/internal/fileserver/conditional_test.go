//go:build linux || darwin

package fileserver

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// bothSizes names a file that is cached and one that is streamed.
var bothSizes = map[string]int{"cached": 100, "streamed": maxCachedFile + 1}

// release writes bothSizes under dir, filled with one letter and modified at one time.
func release(t *testing.T, dir, letter string, at time.Time) string {
	t.Helper()
	for name, size := range bothSizes {
		write(t, dir, map[string]string{name: strings.Repeat(letter, size)})
		must(t, os.Chtimes(dir+"/"+name, at, at))
	}
	return dir
}

// await returns the first response for target whose body contains text.
func (s site) await(t *testing.T, target, text string) response {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if got := s.do(t, "GET", target); strings.Contains(got.body, text) {
			return got
		} else if time.Now().After(deadline) {
			t.Fatalf("%s: got %v, want %q", target, got, text)
		}
	}
}

// wantStatuses sends a GET for each key, whose lines are its headers.
func (s site) wantStatuses(t *testing.T, target string, statuses map[string]int) {
	t.Helper()
	for headers, status := range statuses {
		if got := s.do(t, "GET", target, strings.Split(headers, "\n")...); got.status != status {
			t.Errorf("%s with %q: got %d, want %d", target, headers, got.status, status)
		}
	}
}

// wantCurrent checks that a client whose copy is up to date may keep it, or resume it.
func (s site) wantCurrent(t *testing.T, target string, kept response) {
	t.Helper()
	tag, date := kept.header.Get("ETag"), kept.header.Get("Last-Modified")
	s.wantStatuses(t, target, map[string]int{
		"If-None-Match: " + tag:                         304,
		`If-None-Match: "other", W/` + tag:              304, // a proxy that compresses makes the tag weak
		"If-Modified-Since: " + date:                    304,
		"Range: bytes=1-\nIf-Range: " + tag:             206,
		"Range: bytes=1-\nIf-Range: W/" + tag:           200,
		"Range: bytes=1-\nIf-Range: " + date:            206,
		"Range: bytes=1-\nIf-Match: " + tag:             206,
		"Range: bytes=1-\nIf-Unmodified-Since: " + date: 206,
		"If-Match: " + tag + "\nIf-Unmodified-Since: " + time.Now().UTC().Format(http.TimeFormat): 200,
	})
	if got := s.do(t, "HEAD", target).header.Get("ETag"); got != tag {
		t.Errorf("%s: HEAD has the tag %s, and GET %s", target, got, tag)
	}
}

func TestAnOldCopyIsNeverConfirmedOrResumed(t *testing.T) {
	inPlace := func(t *testing.T, top string, at time.Time) { release(t, top+"/first", "2", at) }
	renamed := func(t *testing.T, top string, at time.Time) {
		next := release(t, top+"/next", "2", at)
		for name := range bothSizes {
			must(t, os.Rename(next+"/"+name, top+"/first/"+name))
		}
	}
	switched := func(t *testing.T, top string, _ time.Time) {
		must(t, os.Symlink("second", top+"/link"))
		must(t, os.Rename(top+"/link", top+"/current"))
	}
	type deployment struct {
		site
		name   string
		shift  time.Duration // of the modification time
		copies map[string]response
	}
	var deployments []deployment // all are made first, so that their cache entries expire together
	for how, deploy := range map[string]func(*testing.T, string, time.Time){"in place": inPlace, "renamed": renamed, "link switched": switched} {
		for when, shift := range map[string]time.Duration{"older": -time.Hour, "same time": 0, "newer": time.Hour} {
			top := t.TempDir()
			release(t, top+"/second", "2", modified.Add(shift))
			must(t, os.Symlink(release(t, top+"/first", "1", modified), top+"/current"))
			d := deployment{start(t, Config{Dir: top + "/current"}), how + ", " + when, shift, map[string]response{}}
			for name := range bothSizes {
				d.copies["/"+name] = d.do(t, "GET", "/"+name)
			}
			deploy(t, top, modified.Add(shift))
			deployments = append(deployments, d)
		}
	}
	for _, d := range deployments {
		t.Run(d.name, func(t *testing.T) {
			for target, old := range d.copies {
				d.wantCurrent(t, target, d.await(t, target, "2"))
				tag, date := old.header.Get("ETag"), old.header.Get("Last-Modified")
				d.wantStatuses(t, target, map[string]int{
					"If-None-Match: " + tag + "\nIf-Modified-Since: " + date:               200,
					"Range: bytes=1-\nIf-Range: " + tag:                                    200,
					"Range: bytes=1-\nIf-Match: " + tag + "\nIf-Unmodified-Since: " + date: 412,
				})
				if d.shift != 0 {
					d.wantStatuses(t, target, map[string]int{
						"If-Modified-Since: " + date:                    200,
						"Range: bytes=1-\nIf-Range: " + date:            200,
						"Range: bytes=1-\nIf-Unmodified-Since: " + date: 412,
					})
				}
			}
		})
	}
}

func TestALargeFileRewrittenAtOnceGetsANewTag(t *testing.T) {
	dir := t.TempDir()
	s := start(t, Config{Dir: dir})
	seen := map[string]bool{}
	for letter := range strings.SplitSeq("abcdefghijklmnopqrst", "") {
		release(t, dir, letter, modified)
		tag := s.do(t, "HEAD", "/streamed").header.Get("ETag")
		if seen[tag] {
			t.Fatalf("two contents have the tag %q", tag)
		}
		seen[tag] = true
	}
}

// Recent Linux kernels give each write its own ctime, so the test above cannot show this there.
func TestALargeFilesTagWaitsForTheClockToTick(t *testing.T) {
	info, err := os.Stat(release(t, t.TempDir(), "1", modified) + "/streamed")
	must(t, err)
	changed := time.Unix(0, versionOf(info).changed)
	synctest.Test(t, func(t *testing.T) {
		waitAt := func(age time.Duration) time.Duration {
			time.Sleep(time.Until(changed.Add(age)))
			began := time.Now()
			versionTag(info)
			return time.Since(began)
		}
		if wait := waitAt(-time.Hour); wait != 0 {
			t.Errorf("a ctime in the future waited %v", wait)
		}
		if wait := waitAt(0); wait < fineClockTick || wait > coarseClockTick {
			t.Errorf("a file that had just changed waited %v", wait)
		}
		if wait := waitAt(coarseClockTick); wait != 0 {
			t.Errorf("an old file waited %v", wait)
		}
	})
}

func TestASmallFileKeepsItsTagAcrossReleasesAndServers(t *testing.T) {
	first := start(t, Config{Dir: release(t, t.TempDir(), "1", modified)}).do(t, "GET", "/cached")
	start(t, Config{Dir: release(t, t.TempDir(), "1", modified.Add(time.Hour))}).wantStatuses(t, "/cached", map[string]int{
		"If-None-Match: " + first.header.Get("ETag"): 304,
	})
}

func TestAListingsTagFollowsItsNames(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"before": ""})
	s := start(t, Config{Dir: dir, Listings: true})
	tag := s.do(t, "GET", "/").header.Get("ETag")
	s.wantStatuses(t, "/", map[string]int{"If-None-Match: " + tag: 304})
	must(t, os.Rename(dir+"/before", dir+"/behind"))
	must(t, os.Chtimes(dir, modified, modified))
	s.await(t, "/", "behind")
	s.wantStatuses(t, "/", map[string]int{
		"If-None-Match: " + tag:             200,
		"If-Modified-Since: " + date(0):     200,
		"Range: bytes=1-\nIf-Range: " + tag: 200,
		"If-Match: " + tag:                  412,
	})
}

func TestAPrecompressedCopyIsAFileOfItsOwn(t *testing.T) {
	s := start(t, Config{Dir: write(t, t.TempDir(), map[string]string{"a.js": "new", "a.js.gz": "old"})})
	got := s.do(t, "GET", "/a.js", "Accept-Encoding: gzip")
	if got.body != "new" || got.header.Get("Content-Encoding") != "" {
		t.Errorf("got %v", got)
	}
	s.wantStatuses(t, "/a.js.gz", map[string]int{"If-None-Match: " + got.header.Get("ETag"): 200})
}
