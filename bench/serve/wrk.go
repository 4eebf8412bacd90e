package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

//go:embed load.lua
var loadScript []byte

// A sample is what one run of wrk measured.
type sample struct {
	perSecond float64 // requests
	bandwidth float64 // MB/s
	p50, p99  float64 // ms
}

// A load runs wrk, with its script and requests in a directory.
type load struct{ script, requests string }

func newLoad(work string, requests []fileID) (load, error) {
	l := load{filepath.Join(work, "load.lua"), filepath.Join(work, "requests.txt")}
	if err := os.WriteFile(l.script, loadScript, 0o644); err != nil {
		return l, err
	}
	return l, writeRequests(l.requests, requests)
}

func halfTheCPUs() int { return max(runtime.NumCPU()/2, 1) }

func (l load) run(ctx context.Context, s *server, clients, seconds int) (sample, error) {
	threads := min(halfTheCPUs(), clients)
	out, err := exec.CommandContext(ctx, "wrk", "--script", l.script, "--timeout", "60s",
		"--threads", fmt.Sprint(threads), "--connections", fmt.Sprint(clients), "--duration", fmt.Sprint(seconds),
		"http://"+s.addr, "--", l.requests).CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("wrk against %s: %w\n%s", s.name, err, out)
	}
	got, err := parseSample(string(out))
	if err != nil {
		return sample{}, fmt.Errorf("wrk against %s: %w\n%s", s.name, err, out)
	}
	return got, nil
}

// parseSample reads the line that load.lua prints. A run with a failed request does not count.
func parseSample(out string) (sample, error) {
	_, line, _ := strings.Cut(out, "\nresult ")
	var micros, requests, bytes, p50, p99, failed float64
	if _, err := fmt.Sscan(line, &micros, &requests, &bytes, &p50, &p99, &failed); err != nil {
		return sample{}, fmt.Errorf("no result: %w", err)
	}
	if failed > 0 || requests == 0 {
		return sample{}, fmt.Errorf("%.0f requests failed, and %.0f were answered", failed, requests)
	}
	seconds := (time.Duration(micros) * time.Microsecond).Seconds()
	return sample{requests / seconds, bytes / 1e6 / seconds, p50 / 1e3, p99 / 1e3}, nil
}
