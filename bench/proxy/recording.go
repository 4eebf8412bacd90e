package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/testport"
)

const recordedRoutes = 1000

// measureRecording sets the processor time of recording, of the forecast and of an open page
// against that of the proxy at its peak. Recording cannot be turned off, and rates are too
// noisy to show 2%. So each is timed once the load has stopped.
func measureRecording(ctx context.Context, l lab) error {
	admin, err := testport.Reserve(ctx)
	if err = errors.Join(err, os.Chmod(l.dir, 0o755), os.WriteFile(filepath.Join(l.dir, "100"), make([]byte, 100), 0o644)); err != nil {
		return err
	}
	upstream, stop, err := l.start(ctx, fileServer, "")
	if err != nil {
		return err
	}
	defer stop()
	proxy := l.waggleProxy("waggle", "--shadow", "--admin", admin.String(), "--config", "FILE")
	proxy.file = "routes:\n  GET /100: {}\n"
	for i := range recordedRoutes {
		proxy.file += fmt.Sprintf("  GET /route-%d: {}\n", i)
	}
	addr, stop, err := l.start(ctx, proxy, upstream)
	if err != nil {
		return err
	}
	defer stop()
	for i := range recordedRoutes {
		if _, err := get(ctx, fmt.Sprintf("http://%s/route-%d", addr, i), http.StatusNotFound); err != nil {
			return err
		}
	}

	page := "http://" + admin.String()
	poll := func(query string, interval time.Duration) error { // as often as the page does
		_, err := get(ctx, page+"/?"+query, http.StatusOK)
		return errors.Join(err, pause(ctx, interval))
	}
	var rows []table.Row
	var peak float64
	for _, phase := range []struct {
		name   string
		length time.Duration
		step   func() error
	}{
		{"100 B, 32 clients", *watch / 10, func() error { _, err := wrk(ctx, "http://"+addr+"/100", 32); return err }},
		{"Recording", *watch / 4, func() error { return pause(ctx, time.Second) }},
		{"Recording and the forecast", *watch, func() error { return poll("report-forecasts=1", 3*time.Second) }},
		{"Recording and a page's reports", *watch / 4, func() error {
			return poll(fmt.Sprint("report-after=", time.Now().Add(-time.Second).UnixMilli()), time.Second)
		}},
	} {
		used, err := coresUsed(ctx, page, phase.length, phase.step)
		if err != nil {
			return fmt.Errorf("%s: %w", phase.name, err)
		}
		if rows == nil {
			peak = used
		}
		rows = append(rows, table.Row{phase.name, fmt.Sprintf("%.1f", 1000*used), fmt.Sprintf("%.2f%%", 100*used/peak)})
	}
	printTable(table.Row{"The proxy in shadow mode", "Processor time, ms a second", "Of that at the peak"}, rows)
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// coresUsed repeats step for so long. The result includes one scrape of the metrics.
func coresUsed(ctx context.Context, admin string, length time.Duration, step func() error) (float64, error) {
	before, err := processorSeconds(ctx, admin)
	began := time.Now()
	for err == nil && time.Since(began) < length {
		err = step()
	}
	if err != nil {
		return 0, err
	}
	took := time.Since(began)
	after, err := processorSeconds(ctx, admin)
	return (after - before) / took.Seconds(), err
}

func processorSeconds(ctx context.Context, admin string) (seconds float64, _ error) {
	metrics, err := get(ctx, admin+"/metrics", http.StatusOK)
	if err == nil {
		_, value, _ := strings.Cut(metrics, "\nprocess_cpu_seconds_total ")
		_, err = fmt.Sscan(value, &seconds)
	}
	return seconds, err
}
