package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/testport"
)

// bePeer is the standard library's way to do what waggle's arguments say.
func bePeer(args []string) {
	addr := args[len(args)-1]
	switch args[0] {
	case "serve":
		log.Fatal(http.ListenAndServe(addr, http.FileServer(http.Dir(args[1]))))
	case "proxy":
		upstream, err := url.Parse(args[2])
		if err != nil {
			log.Fatal(err)
		}
		log.Fatal(http.ListenAndServe(addr, httputil.NewSingleHostReverseProxy(upstream)))
	}
}

func (l lab) reportStarts(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	few, many, rules := filepath.Join(l.dir, "few"), filepath.Join(l.dir, "many"), filepath.Join(l.dir, "rules.yaml")
	for _, err := range []error{writeFiles(few, 1), writeFiles(many, 20_000), writeRules(rules, 1000)} {
		if err != nil {
			return err
		}
	}

	t := table.NewWriter()
	t.AppendHeader(table.Row{"Start", "Waggle, ms", "A small Go program, ms"})
	for _, start := range []struct {
		name string
		args []string
	}{
		{"`--version`", []string{"--version"}},
		{"`serve`, 1 file", []string{"serve", few}},
		{"`serve`, 20,000 files", []string{"serve", many}},
		{"`proxy`", []string{"proxy", "--to", upstream.URL}},
		{"`proxy`, 1,000 rules", []string{"proxy", "--to", upstream.URL, "--config", rules}},
	} {
		row := table.Row{start.name}
		for _, program := range [][]string{{l.waggle}, {self, "peer"}} {
			args := slices.Concat(program[1:], start.args)
			took, err := median(15, func() (time.Duration, error) {
				if len(start.args) > 1 {
					return firstAnswer(ctx, program[0], args)
				}
				took, _, err := finish(ctx, program[0], args...)
				return took, err
			})
			if err != nil {
				return err
			}
			row = append(row, fmt.Sprintf("%.1f", 1e3*took.Seconds()))
		}
		t.AppendRow(row)
	}
	fmt.Printf("%s\n\n", t.RenderMarkdown())
	return nil
}

func writeFiles(dir string, n int) error {
	err := os.Mkdir(dir, 0o755)
	for i := 0; i < n && err == nil; i++ {
		err = os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), []byte("hello"), 0o644)
	}
	return err
}

func writeRules(path string, n int) error {
	text := []byte("routes:\n")
	for i := range n {
		text = fmt.Appendf(text, "  GET /shelf%d/{id}:\n    target: 100ms\n", i)
	}
	return os.WriteFile(path, text, 0o644)
}

// firstAnswer starts a server on a free loopback port, and returns how soon it served a request.
func firstAnswer(ctx context.Context, program string, args []string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	free, err := testport.Reserve(ctx)
	if err != nil {
		return 0, err
	}
	addr := free.String()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/0", nil)
	if err != nil {
		return 0, err
	}
	cmd, start := exec.CommandContext(ctx, program, append(args, "--listen", addr)...), time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	defer func() { cancel(); _ = cmd.Wait() }() // its status is the signal
	for ; ctx.Err() == nil; time.Sleep(200 * time.Microsecond) {
		if response, err := http.DefaultClient.Do(request); err == nil {
			if response.Body.Close(); response.StatusCode != http.StatusOK {
				return 0, fmt.Errorf("%s answered %s", cmd, response.Status)
			}
			return time.Since(start), nil
		}
	}
	return 0, fmt.Errorf("%s did not answer: %w", cmd, ctx.Err())
}
