package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
)

var cases = []struct {
	name          string
	size, clients int
}{
	{"100 B, 1 client", 100, 1},
	{"100 B, 32 clients", 100, 32},
	{"64 KiB, 32 clients", 64 << 10, 32},
}

// turn is short, so that neighbouring turns meet the same noise.
const turn = 250 * time.Millisecond

var fileServer = nginx("1", "open_file_cache max=10; server { listen ADDR; root DIR; }")

// measureCost runs each proxy in front of an nginx that serves files. They take
// turns, forward and back, and each is compared with the first round by round.
func measureCost(ctx context.Context, l lab) error {
	self, err := os.Executable()
	if err = errors.Join(err, os.Chmod(l.dir, 0o755)); err != nil { // nginx may drop its privileges
		return err
	}
	upstream, stop, err := l.start(ctx, fileServer, "")
	if err != nil {
		return err
	}
	defer stop()
	return l.compareRates(ctx, upstream, l.chosen(
		l.waggleProxy("waggle"),
		server{name: "ReverseProxy", command: []string{self, "reverseproxy", "ADDR", "UPSTREAM"}},
		nginxProxy,
		haproxy("HAProxy", "", ""),
	), nil)
}

// compareRates asks each server for paths that name a size, and puts a file of that size in the lab.
// It calls after, if that is set, with the name of each case that has ended.
func (l lab) compareRates(ctx context.Context, upstream string, servers []server, after func(name string) error) error {
	header, addrs := table.Row{"Requests a second"}, make([]string, len(servers))
	for i, s := range servers {
		addr, stop, err := l.start(ctx, s, upstream)
		if err != nil {
			return err
		}
		defer stop()
		header, addrs[i] = append(header, s.name), addr
	}

	var rows []table.Row
	for _, c := range cases {
		file := fmt.Sprint(c.size)
		if err := os.WriteFile(filepath.Join(l.dir, file), make([]byte, c.size), 0o644); err != nil {
			return err
		}
		rates := make([][]float64, len(servers))
		for round := range *rounds * int(time.Second/turn) {
			for i := range addrs {
				if round%2 == 1 {
					i = len(addrs) - 1 - i
				}
				rate, err := wrk(ctx, "http://"+addrs[i]+"/"+file, c.clients)
				if err != nil {
					return fmt.Errorf("%s: %w", servers[i].name, err)
				}
				rates[i] = append(rates[i], rate)
			}
		}
		row := table.Row{c.name}
		for i, r := range rates {
			cell := fmt.Sprintf("%.0f", median(r))
			if i > 0 {
				mid, low, high := compare(rates[0], r)
				cell += fmt.Sprintf(" (%.2f, %.2f to %.2f)", mid, low, high)
			}
			row = append(row, cell)
		}
		if rows = append(rows, row); after != nil {
			if err := after(c.name); err != nil {
				return err
			}
		}
	}
	printTable(header, rows)
	fmt.Println("\nIn brackets: the first column's rate over this one's, with its 95% confidence interval.")
	return nil
}

// wrk returns requests a second. A run with a failed request does not count.
func wrk(ctx context.Context, url string, clients int) (rate float64, _ error) {
	running, cancel := context.WithTimeout(ctx, turn)
	defer cancel()
	cmd := exec.CommandContext(running, "wrk", "--threads", "1", "--connections", fmt.Sprint(clients), "--duration", "1", url)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // its own least duration is a second
	out, err := cmd.CombinedOutput()
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	before, after, _ := strings.Cut(string(out), "Requests/sec:")
	if _, unread := fmt.Sscan(after, &rate); err != nil || unread != nil || strings.Contains(before, "Non-2xx") || strings.Contains(before, "errors") {
		return 0, errors.Join(err, fmt.Errorf("wrk failed:\n%s", out))
	}
	return rate, nil
}
