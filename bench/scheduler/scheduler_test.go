package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
)

func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{sendLoad}) {
		main()
		return
	}
	m.Run()
}

func TestEverySideGetsARow(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), config{rounds: 1, length: 50 * time.Millisecond, only: regexp.MustCompile("")}, &out); err != nil {
		t.Fatal(err)
	}
	for _, s := range newSides(new(workload), waggle.Config{}) {
		if !strings.Contains(out.String(), "| "+s.Name+" | ") {
			t.Errorf("no row for %s in\n%s", s.Name, &out)
		}
	}
}

func TestAGateIsComparedWithTheDefaultAndTheBestPeer(t *testing.T) {
	const ms = time.Millisecond
	late := func(name string, gated bool, by time.Duration) *side {
		s := &side{Side: load.Side{Name: name}, gated: gated, rounds: make([]load.Summary, 1)}
		s.record.Add(make([]load.Request, 1), []load.Outcome{{Latency: by}})
		return s
	}
	got := report([]*side{late(plainGo, false, 80*ms), late("best", false, 20*ms), late("worse", false, 30*ms), late("ours", true, 2*ms)})
	if !strings.HasSuffix(got, "| 40.0 | 10.0 |") {
		t.Errorf("got\n%s", got)
	}
}
