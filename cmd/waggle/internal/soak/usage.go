package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

// A usage is what the process holds at rest.
type usage struct{ heap, goroutines, files int }

func measure() usage {
	runtime.GC()
	runtime.GC() // which empties each sync.Pool
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, _ := os.ReadDir("/dev/fd") // none are counted on a system without it
	return usage{int(memory.HeapAlloc), runtime.NumGoroutine(), len(files)}
}

// reserveGoroutines makes more than a soak needs at once. Go never frees their
// records, so each new peak would look like a leak.
func reserveGoroutines() {
	var all sync.WaitGroup
	release := make(chan struct{})
	for range 30_000 {
		all.Go(func() { <-release })
	}
	close(release)
	all.Wait()
	time.Sleep(100 * time.Millisecond) // for the last to exit
}

func writeHeapProfile(dir string, cycle int) error {
	if dir == "" {
		return nil
	}
	file, err := os.Create(filepath.Join(dir, fmt.Sprintf("heap%d.pprof", cycle)))
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}

// levelsOff compares the last rest with the highest of the first half. Tables and
// spare records follow the highest load so far, so the heap may creep a little.
func levelsOff(rests []usage) error {
	var early usage
	for _, u := range rests[:(len(rests)+1)/2] {
		early = usage{max(early.heap, u.heap), max(early.goroutines, u.goroutines), max(early.files, u.files)}
	}
	last := rests[len(rests)-1]
	check := func(what string, from, to, slack int) error {
		if to > from+slack {
			return fmt.Errorf("%s grew from %d to %d", what, from, to)
		}
		return nil
	}
	return errors.Join(
		check("the heap", early.heap, last.heap, early.heap/8),
		check("goroutines", early.goroutines, last.goroutines, 4),
		check("open files", early.files, last.files, 4),
	)
}
