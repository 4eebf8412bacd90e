package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/load"
)

var (
	caddyProgram = flag.String("caddy", "", "a Caddy `program` that has the module (default: build it)")
	hashes       = flag.Int("hashes", 0, "caddy-cost: how many MD5 hashes PHP computes for each request")
)

// The scripts do what the applications of bursts and cost do.
const (
	sleepScript = `<?php usleep((int) ($_SERVER['QUERY_STRING'] * 1e6)); echo 'ok';`
	sizeScript  = `<?php for ($i = 0, $h = ''; $i < %d; $i++) $h = md5($h); echo str_repeat('x', (int) substr($_SERVER['REQUEST_URI'], 1));`
)

// A php is PHP-FPM with one script, and the Caddy to put before it.
type php struct{ caddyProgram string }

func (l lab) startPHP(ctx context.Context, script string) (p php, stop func(), _ error) {
	if p.caddyProgram = *caddyProgram; p.caddyProgram == "" {
		p.caddyProgram = filepath.Join(l.dir, "caddy-program")
		if out, err := exec.CommandContext(ctx, "go", "build", "-C", "../wagglecaddy", "-o", p.caddyProgram, "./internal/caddy").CombinedOutput(); err != nil {
			return p, nil, fmt.Errorf("building Caddy (run this in bench/): %w\n%s", err, out)
		}
	}
	programs, _ := filepath.Glob("/usr/sbin/php-fpm*")
	root := filepath.Join(l.dir, "public")
	err := errors.Join(
		os.Chmod(l.dir, 0o755), // nginx may drop its privileges
		os.Mkdir(root, 0o755),
		os.WriteFile(filepath.Join(root, "index.php"), []byte(script), 0o644),
		os.WriteFile(filepath.Join(l.dir, "fastcgi.conf"), []byte(fastCGIParams), 0o644),
	)
	if err != nil {
		return p, nil, err
	}
	// The status address shows when it has started.
	_, stop, err = l.start(ctx, server{"PHP-FPM", []string{append(programs, "php-fpm")[0], "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", "FILE"}, fmt.Sprintf(`
[global]
error_log = DIR/fpm.log
[www]
listen = DIR/fpm.sock
listen.mode = 0666
listen.backlog = 4096
pm = static
pm.max_children = %d
pm.status_path = /status
pm.status_listen = ADDR
`, *workers)}, "")
	return p, stop, err
}

func (p php) caddy(name, directive string) server {
	return server{name, []string{"env", "XDG_DATA_HOME=DIR", "XDG_CONFIG_HOME=DIR", p.caddyProgram, "run", "--adapter", "caddyfile", "--config", "FILE"}, `{
	admin off
	default_bind 127.0.0.1
}
http://ADDR {
	root * DIR/public
	` + directive + `
	php_fastcgi unix/DIR/fpm.sock
	file_server
}`}
}

const fastCGIParams = `
fastcgi_param SCRIPT_FILENAME $document_root/index.php;
fastcgi_param REQUEST_METHOD $request_method;
fastcgi_param REQUEST_URI $request_uri;
fastcgi_param QUERY_STRING $query_string;
`

var nginxPHP = nginx("1", "server { listen ADDR backlog=4096; root DIR/public; location / { include DIR/fastcgi.conf; fastcgi_pass unix:DIR/fpm.sock; } }")

// measureCaddyBursts compares the module with waggle proxy, which needs a web server to speak FastCGI for it.
func measureCaddyBursts(ctx context.Context, l lab) error {
	p, stop, err := l.startPHP(ctx, sleepScript)
	if err != nil {
		return err
	}
	defer stop()
	alone := p.caddy("Caddy alone", "")
	sides := slices.DeleteFunc([][]server{
		{p.caddy("Caddy, waggle", "waggle")},
		{nginxPHP, l.waggleProxy("waggle proxy, nginx")},
		{alone, l.waggleProxy("waggle proxy, Caddy")},
		{alone},
	}, func(chain []server) bool { return !l.only.MatchString(chain[len(chain)-1].name) })

	runs := make([][]load.Summary, len(sides))
	for round := range *rounds {
		requests := traffic(*seed+uint64(round), *workers)
		for i := range sides {
			if round%2 == 1 {
				i = len(sides) - 1 - i
			}
			outcomes, err := l.runThrough(ctx, sides[i], requests)
			if err != nil {
				return err
			}
			runs[i] = append(runs[i], load.Summarize(requests, outcomes).Summary)
		}
	}
	var rows []table.Row
	for i, chain := range sides {
		var all load.Summary
		var bySeed []string
		for _, run := range runs[i] {
			all.MeanTardiness += run.MeanTardiness / float64(*rounds)
			all.LateShare += run.LateShare / float64(*rounds)
			all.Failed += run.Refused + run.Failed
			bySeed = append(bySeed, fmt.Sprintf("%.1f", run.MeanTardiness))
		}
		rows = append(rows, table.Row{chain[len(chain)-1].name, fmt.Sprintf("%.1f", all.MeanTardiness), strings.Join(bySeed, ", "), fmt.Sprintf("%.0f%%", 100*all.LateShare), all.Failed})
	}
	printTable(table.Row{"In front", "Mean tardiness, ms", "By seed", "Late", "Unanswered"}, rows)
	return nil
}

// runThrough starts each server in front of the one before, and sends the requests to the last.
func (l lab) runThrough(ctx context.Context, chain []server, requests []load.Request) ([]load.Outcome, error) {
	var front string
	for _, s := range chain {
		addr, stop, err := l.start(ctx, s, front)
		if err != nil {
			return nil, err
		}
		defer stop()
		front = addr
	}
	return load.Run(ctx, load.Plan{Address: front, Requests: requests})
}

// measureCaddyCost runs one build of Caddy with and without the directive.
func measureCaddyCost(ctx context.Context, l lab) error {
	p, stop, err := l.startPHP(ctx, fmt.Sprintf(sizeScript, *hashes))
	if err != nil {
		return err
	}
	defer stop()
	return l.compareRates(ctx, "", l.chosen(p.caddy("Caddy, waggle", "waggle"), p.caddy("Caddy alone", ""), p.caddy("Caddy, waggle in shadow", "waggle {\nshadow\n}")), nil)
}
