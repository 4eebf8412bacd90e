//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestProxyRefusesBadArguments(t *testing.T) {
	for want, args := range map[string][]string{
		"needs an upstream":         {},
		"--to app":                  {"app"},
		"may have no path":          {"--to", "http://app/api"},
		`--limit "-1"`:              {"--to", "app", "--limit", "-1"},
		`--max-body "lots"`:         {"--to", "app", "--max-body", "lots"},
		"go together":               {"--to", "app", "--tls-cert", "cert.pem"},
		"want addresses or ranges":  {"--to", "app", "--trust-forwarded", "10.0.0.1,balancer"},
		"no such file or directory": {"--to", "app", "--config", t.TempDir() + "/nowhere"},
		`--admin "99999": want`:     {"--to", "app", "--admin", "99999"},
		"one of info, warn, error":  {"--to", "app", "--log-level", "loud"},
		"--check needs a file":      {"--check"},
	} {
		cmd := newRootCommand()
		cmd.SetArgs(append([]string{"proxy", "--listen", ":0"}, args...))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
}

func TestProxyReloadsOnSIGHUPAndDrainsOnSIGTERM(t *testing.T) {
	const variable = "WAGGLE_TEST_PROXY_ARGS"
	if args := os.Getenv(variable); args != "" { // this is the proxy's process
		os.Args = strings.Split(args, "\n")
		main()
		return
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	release := make(chan struct{}, 1)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Target", r.Header.Get("Waggle-Target-Ms"))
		w.(http.Flusher).Flush()
		if r.URL.Path == "/held" {
			<-release
			fmt.Fprint(w, "done")
		}
	}))
	defer upstream.Close()
	defer close(release)
	rules := t.TempDir() + "/waggle.yaml"
	must(os.WriteFile(rules, nil, 0o600))

	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=30s")
	server.Env = append(os.Environ(), variable+"=waggle\nproxy\n--listen=:0\n--admin=0\n--to="+upstream.URL+"\n--config="+rules)
	messages, err := server.StderrPipe()
	must(err)
	must(server.Start())
	lines := bufio.NewScanner(messages)
	after := func(words string) string {
		for lines.Scan() {
			if _, rest, ok := strings.Cut(lines.Text(), words); ok {
				return rest
			}
		}
		t.Fatalf("the proxy never said %q", words)
		return ""
	}
	url := "http://127.0.0.1:" + strings.Fields(after("proxying url=http://127.0.0.1:"))[0]
	dashboard := after("/metrics\" url=")
	get := func(url string) *http.Response {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		must(err)
		resp, err := upstream.Client().Do(req)
		must(err)
		return resp
	}

	held := get(url + "/held")
	defer held.Body.Close()
	for _, step := range [][2]string{{"routes: {/: {target: 1s}}", "reloaded"}, {"\nrutes:", `line 2: unknown key \"rutes\"`}} {
		must(os.WriteFile(rules, []byte(step[0]), 0o600))
		must(server.Process.Signal(syscall.SIGHUP))
		after(step[1])
		resp := get(url)
		if resp.Body.Close(); resp.Header.Get("Target") == "" {
			t.Errorf("after %q no target is in force", step[0])
		}
	}
	metrics := get(dashboard + "metrics")
	defer metrics.Body.Close()
	if text, _ := io.ReadAll(metrics.Body); !strings.Contains(string(text), `="GET /"`) {
		t.Errorf("the metrics are %.500s", text)
	}
	for _, step := range [][2]string{{"shadow: on", `{"verdict":"cannot_tell"`}, {"", "only in shadow mode"}} {
		must(os.WriteFile(rules, []byte(step[0]), 0o600))
		must(server.Process.Signal(syscall.SIGHUP))
		after("reloaded")
		forecast := get(dashboard + "forecast")
		text, _ := io.ReadAll(forecast.Body)
		if forecast.Body.Close(); !strings.Contains(string(text), step[1]) {
			t.Errorf("after %q the forecast is %s", step[0], text)
		}
	}
	must(server.Process.Signal(syscall.SIGTERM))
	release <- struct{}{}
	if body, err := io.ReadAll(held.Body); string(body) != "done" {
		t.Errorf("got %q, %v", body, err)
	}
	must(server.Wait())
}
