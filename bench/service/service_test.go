package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/internal/pgtest"
)

func TestMain(m *testing.M) {
	serveIfChild()
	m.Run()
}

func TestEachKindOfSideServesEveryRoute(t *testing.T) {
	l, err := newLab(t.Context())
	if errors.Is(err, pgtest.ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	requests := atOnce(100)
	slices.SortFunc(requests, func(a, b load.Request) int { return strings.Compare(a.Path, b.Path) })
	requests = slices.CompactFunc(requests, func(a, b load.Request) bool { return a.Path[:4] == b.Path[:4] })
	sides, _ := parseList("semaphore-1-spare,waggle", parseSide)
	for _, s := range sides {
		r, err := l.measure(t.Context(), s, traffic{requests: requests})
		if got := summarize(nil, r); err != nil || got.Requests != 5 || got.Failed+got.Refused > 0 {
			t.Errorf("%s gave %+v, %v", s.name, got, err)
		}
	}
}

func TestTheTablePoolsTheSeedsAndHidesNoFailure(t *testing.T) {
	run := func(route string, ms int, fault string) result {
		return result{[]load.Request{{Route: route}}, []load.Outcome{{Latency: time.Duration(ms) * time.Millisecond, Fault: fault}}}
	}
	got := rows["bursts"].table([]side{{name: "plain"}}, [][]result{{run("cheap", 10, ""), run("login", 30, "broken")}})
	if want := "| plain | 10.0 (10, 0) | 20.0 (10, 30) | 30.0 (0, 30) | 0.0 (0, 0) | 0.0 (0, 0) | 2 | 0 | 1 | 0.0 |"; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s\nwant the line\n%s", got, want)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, o := range map[string]options{
		"-row": {row: "burst"}, "-sides": {row: "bursts", sides: "semaphore-0"}, "-seeds": {row: "bursts", seeds: "1,x"},
	} {
		if err := run(t.Context(), t.Output(), o); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%+v gave %v", o, err)
		}
	}
}
