package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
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
