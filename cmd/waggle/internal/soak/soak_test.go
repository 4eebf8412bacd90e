package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestOneShortCycle(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for stalls and outages")
	}
	for name, start := range scenarios {
		s := soak{cycles: 1, cycle: 600 * time.Millisecond, seed: 1, log: slog.New(slog.DiscardHandler)}
		if err := s.run(t.Context(), start, t.Output()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGrowthIsCaught(t *testing.T) {
	calm := usage{heap: 1000, goroutines: 10, files: 10}
	if err := levelsOff([]usage{{500, 5, 5}, calm, calm, calm}); err != nil {
		t.Error(err)
	}
	for want, last := range map[string]usage{"heap": {1200, 10, 10}, "goroutines": {1000, 20, 10}, "files": {1000, 10, 20}} {
		if err := levelsOff([]usage{calm, calm, calm, last}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("growth in %s gave %v", want, err)
		}
	}
}
