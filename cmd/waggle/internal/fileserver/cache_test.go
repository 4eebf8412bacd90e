package fileserver

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle/stage"
)

// A countedCache is a cache of a real directory, whose reads a test can see and delay.
type countedCache struct {
	*cache
	reads  atomic.Int64
	before func(name string) error // if set, runs before each read
}

func newCountedCache(t *testing.T, dir string, size int64) *countedCache {
	root, err := openRoot(dir)
	must(t, err)
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	t.Cleanup(func() {
		must(t, rt.Close(context.WithoutCancel(t.Context())))
		root.close()
	})
	c := new(countedCache)
	c.cache = newCache(rt, size, func(ctx context.Context, in readRequest) (*file, error) {
		c.reads.Add(1)
		if c.before != nil {
			if err := c.before(in.name); err != nil {
				return nil, err
			}
		}
		return disk{root: root}.read(ctx, in)
	})
	must(t, rt.Check())
	return c
}

func (c *countedCache) want(t *testing.T, name, body string) {
	t.Helper()
	if f, err := c.get(name); err != nil || f.kind != small || string(f.body) != body {
		t.Errorf("%s: got %+v, %v, want %.20q", name, f, err, body)
	}
}

func TestConcurrentMissesReadOnce(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"slow": "slow", "other": "other"})
	synctest.Test(t, func(t *testing.T) {
		c := newCountedCache(t, dir, minCacheSize) // one partition
		c.before = func(name string) error {
			if name == "/slow" {
				time.Sleep(5 * freshFor)
			}
			return nil
		}
		began := time.Now()
		var clients sync.WaitGroup
		for range 200 {
			clients.Go(func() { c.want(t, "/slow", "slow") })
		}
		synctest.Wait()
		c.want(t, "/other", "other")
		if waited := time.Since(began); waited > freshFor {
			t.Errorf("another file of the partition waited %v", waited)
		}
		clients.Wait()
		if n := c.reads.Load(); n != 2 {
			t.Errorf("%d reads of 2 files", n)
		}
	})
}

func TestAFailedReadFailsOneRequest(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"a": "a"})
	synctest.Test(t, func(t *testing.T) {
		c := newCountedCache(t, dir, minCacheSize)
		c.before = func(string) error {
			if c.reads.Load() > 1 {
				return nil
			}
			time.Sleep(time.Millisecond)
			return syscall.EMFILE
		}
		var clients sync.WaitGroup
		clients.Go(func() {
			if _, err := c.get("/a"); !errors.Is(err, syscall.EMFILE) {
				t.Errorf("got %v", err)
			}
		})
		synctest.Wait()
		for range 10 {
			clients.Go(func() { c.want(t, "/a", "a") })
		}
		clients.Wait()
	})
}

func TestUnchangedFilesAreNotReadAgain(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("there is no ctime to go by")
	}
	dir, written := write(t, t.TempDir(), map[string]string{"a": "a"}), time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(written) - coarseClockTick)
		c := newCountedCache(t, dir, minCacheSize)
		sameAfter := func(d time.Duration) bool {
			first, _ := c.get("/a")
			time.Sleep(d)
			second, _ := c.get("/a")
			return first == second
		}
		if !sameAfter(freshFor) || c.reads.Load() != 1 {
			t.Error("a fresh entry went to the disk")
		}
		if sameAfter(time.Minute) {
			t.Error("a timestamp was trusted before the clock had ticked")
		}
		if !sameAfter(time.Minute) {
			t.Error("an unchanged file was read again")
		}
	})
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	body := noise(maxCachedFile) // three fit
	dir := write(t, t.TempDir(), map[string]string{"a": body, "b": body, "c": body, "d": body})
	synctest.Test(t, func(t *testing.T) {
		c := newCountedCache(t, dir, minCacheSize)
		var missed string
		c.before = func(name string) error {
			missed += name[1:]
			return nil
		}
		for name := range strings.SplitSeq("abcadacb", "") {
			c.want(t, "/"+name, body)
		}
		if missed != "abcdb" {
			t.Errorf("read %s, want abcdb", missed)
		}
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestCacheKeepsToItsSize(t *testing.T) {
	const size = minCacheSize
	files := map[string]string{}
	for i := range 100 {
		files[fmt.Sprint("f", i)] = noise(32<<10 + 1) // the allocator rounds it up by a quarter
	}
	dir := write(t, t.TempDir(), files)
	for kind, load := range map[string]struct {
		count int
		name  func(i int) string
	}{
		"files":        {100, func(i int) string { return fmt.Sprint("/f", i) }},
		"missing":      {20_000, func(i int) string { return fmt.Sprint("/m", i) }},
		"long names":   {1000, func(i int) string { return fmt.Sprint("/", i, strings.Repeat("n", 3457)) }},
		"long queries": {1000, func(i int) string { return fmt.Sprintf("/%05d?%s", i, strings.Repeat("q", 8000))[:6] }},
	} {
		t.Run(kind, func(t *testing.T) {
			c := newCountedCache(t, dir, size)
			c.want(t, "/f0", files["f0"])
			before := liveHeap()
			for i := range load.count {
				_, err := c.get(load.name(i))
				must(t, err)
			}
			const engine = 64 << 10 // the runtime's own records
			if grew := liveHeap() - before; grew > size+engine {
				t.Errorf("the heap grew by %d bytes, with a cache of %d", grew, size)
			}
			runtime.KeepAlive(c)
		})
	}
}
