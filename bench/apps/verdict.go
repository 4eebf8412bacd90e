package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
)

// A trial is one stretch of traffic through the proxy in shadow mode, and the same again with Waggle on.
type trial struct {
	without, with result
	shadow        waggle.Forecast
	replay        struct {
		Verdict string
		Overall struct {
			Sure bool
			Late struct{ Waggle float64 } `json:"late_share"`
		}
	}
}

// checkVerdicts prints what shadow mode and a replay predict, beside what then happens.
func (b *bench) checkVerdicts(ctx context.Context, out io.Writer) error {
	var rows []table.Row
	defer func() {
		printTable(out, table.Row{"Load", "Seed", "Requests", "Fitted", "Late in shadow mode", "Shadow mode says", "Replay says", "Late with Waggle"}, rows)
	}()
	for _, seed := range b.seeds {
		for _, load := range b.loads {
			t, err := b.try(ctx, load, seed)
			if err != nil {
				return err
			}
			shadow, truth := new(waggle.Change), t.with.summary().LateShare
			if t.shadow.Overall != nil {
				shadow = t.shadow.Overall
			}
			rows = append(rows, table.Row{
				load.String(), seed, len(t.with.requests), t.shadow.Backend, fmt.Sprintf("%.1f%%", 100*t.without.summary().LateShare),
				prediction(t.shadow.Verdict, shadow.Sure, shadow.With.LateShare, truth),
				prediction(t.replay.Verdict, t.replay.Overall.Sure, t.replay.Overall.Late.Waggle, truth), fmt.Sprintf("%.1f%%", 100*truth),
			})
		}
	}
	return nil
}

// prediction is in bold unless its late share is within a third of the truth, or 3 points.
func prediction(verdict string, sure bool, late, truth float64) string {
	if verdict == "cannot_tell" {
		return "**cannot_tell**"
	}
	text := fmt.Sprintf("%s, %.1f%%", verdict, 100*late)
	if !sure {
		text = "probably " + text
	}
	if math.Abs(late-truth) > max(truth/3, 0.03) {
		return "**" + text + "**"
	}
	return text
}

// try turns Waggle on as a user would: by a reload, so that it keeps what it has learned.
func (b *bench) try(ctx context.Context, load shape, seed uint64) (t trial, err error) {
	name := fmt.Sprintf("verdict-%v-seed%d", load, seed)
	prefix, program := filepath.Join(b.lab.dir, name), b.builds[0].path
	var addr, admin string
	if addr, err = freeAddress(ctx); err == nil {
		admin, err = freeAddress(ctx)
	}
	configure := func(shadow bool, log string) error {
		return os.WriteFile(prefix+".yaml", fmt.Appendf(nil, "shadow: %v\naccess_log: %q\n%s", shadow, prefix+log, rules(b.app.kinds, b.calibration)), 0o644)
	}
	if err == nil {
		err = configure(true, ".shadow.jsonl")
	}
	if err != nil {
		return t, err
	}
	proxy := exec.CommandContext(ctx, program, "proxy", "--to", "http://"+b.site.addr, "--listen", addr, "--admin", admin, "--config", prefix+".yaml")
	stop, err := b.lab.start(ctx, name, proxy, "tcp", admin)
	if err != nil {
		return t, err
	}
	defer stop()

	if t.without, err = b.record(ctx, addr, prefix+".shadow", load, seed); err != nil {
		return t, err
	}
	if t.shadow, err = askForecast(ctx, admin); err != nil {
		return t, err
	}
	report, err := exec.CommandContext(ctx, program, "sim", "replay", prefix+".shadow.jsonl", "--format", "json").Output()
	if err == nil {
		err = json.Unmarshal(report, &t.replay)
	}
	if err != nil {
		return t, fmt.Errorf("replaying %s.shadow.jsonl: %w", prefix, err)
	}
	if err = writeJSON(prefix+".forecast.json", t.shadow); err == nil {
		err = configure(false, ".on.jsonl")
	}
	if err == nil {
		err = proxy.Process.Signal(syscall.SIGHUP) // it has reloaded long before the application is seen to be idle
	}
	if err == nil {
		t.with, err = b.record(ctx, addr, prefix+".on", load, seed)
	}
	return t, err
}

func askForecast(ctx context.Context, admin string) (f waggle.Forecast, _ error) {
	r, err := request{Request: load.Request{Method: http.MethodGet, Path: "/forecast"}}.build(ctx, admin)
	if err != nil {
		return f, err
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return f, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&f); err != nil {
		return f, fmt.Errorf("the forecast, with status %d: %w", response.StatusCode, err)
	}
	return f, nil
}
