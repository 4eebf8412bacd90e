package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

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

// measureCost runs each proxy in front of an nginx that serves files. The
// proxies take turns by the second, so that noise falls on all alike.
func measureCost(ctx context.Context, l lab) error {
	self, err := os.Executable()
	if err = errors.Join(err, os.Chmod(l.dir, 0o755)); err != nil { // nginx may drop its privileges
		return err
	}
	upstream, stop, err := l.start(ctx, nginx("1", "open_file_cache max=10; server { listen ADDR; root DIR; }"), "")
	if err != nil {
		return err
	}
	defer stop()
	servers := l.chosen(
		l.waggleProxy("waggle"),
		server{name: "ReverseProxy", command: []string{self, "reverseproxy", "ADDR", "UPSTREAM"}},
		nginxProxy,
		haproxy("HAProxy", "", ""),
	)
	header, addrs := table.Row{"Requests a second"}, make([]string, len(servers))
	for i, s := range servers {
		if addrs[i], stop, err = l.start(ctx, s, upstream); err != nil {
			return err
		}
		defer stop()
		header = append(header, s.name)
	}

	var rows []table.Row
	for _, c := range cases {
		file := fmt.Sprint(c.size)
		if err := os.WriteFile(filepath.Join(l.dir, file), make([]byte, c.size), 0o644); err != nil {
			return err
		}
		rates := make([][]float64, len(servers))
		for range *rounds {
			for i, addr := range addrs {
				rate, err := wrk(ctx, "http://"+addr+"/"+file, c.clients)
				if err != nil {
					return fmt.Errorf("%s: %w", servers[i].name, err)
				}
				rates[i] = append(rates[i], rate)
			}
		}
		row := table.Row{c.name}
		for _, r := range rates {
			row = append(row, fmt.Sprintf("%.0f", median(r)))
		}
		rows = append(rows, row)
	}
	printTable(header, rows)
	return nil
}

// wrk returns requests a second. A run with a failed request does not count.
func wrk(ctx context.Context, url string, clients int) (rate float64, _ error) {
	out, err := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", fmt.Sprint(clients), "--duration", "1", url).CombinedOutput()
	before, after, _ := strings.Cut(string(out), "Requests/sec:")
	if _, unread := fmt.Sscan(after, &rate); err != nil || unread != nil || strings.Contains(before, "Non-2xx") || strings.Contains(before, "errors") {
		return 0, errors.Join(err, fmt.Errorf("wrk failed:\n%s", out))
	}
	return rate, nil
}
