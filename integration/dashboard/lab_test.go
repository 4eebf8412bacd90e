package dashboard_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/testport"
)

func TestThePageInChromium(t *testing.T) {
	browser, dir := newBrowser(t), t.TempDir()
	command := sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, "waggle")
		if said, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", path, "../../cmd/waggle").CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, said)
		}
		return path, nil
	})
	// They mostly wait for the clock, so all run at once, which t.Parallel would not allow on few cores.
	var all sync.WaitGroup
	for name, scenario := range map[string]func(lab){
		"cold start and restart": coldStart,
		"long first request":     longFirstRequest,
		"opened after a burst":   afterABurst,
		"dead back end":          deadBackEnd,
		"hung back end":          hungBackEnd,
		"hung route":             hungRoute,
		"failing route":          failingRoute,
		"shadow mode":            shadowMode,
		"long forecast":          longForecast,
		"1000 routes":            thousandRoutes,
		"stage as bottleneck":    stageAsBottleneck,
		"phone":                  phone,
		"any mount":              anyMount,
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { scenario(lab{t, browser, command}) }) })
	}
	all.Wait()
}

// A lab is one scenario's test, with what all of them share.
type lab struct {
	*testing.T
	browser context.Context
	command func() (path string, _ error)
}

func (l lab) open(url string) tab { return newTab(l.browser, l.T, url) }

// serve takes a port that nothing else gets, even after the server has closed.
func (l lab) serve(h http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: must(net.ListenTCP("tcp", must(testport.Reserve(l.Context())))), Config: &http.Server{Handler: h}}
	server.Start()
	l.Cleanup(server.Close)
	return server
}

func (l lab) eventually(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("still waiting until %s", what)
		}
	}
}

// A proxy is a process of waggle proxy.
type proxy struct {
	lab
	url, page string
	args      []string
	client    *http.Client
	kill      func()
}

// startProxy takes the routes of its rules, in YAML's flow style.
func (l lab) startProxy(routes string, flags ...string) *proxy {
	rules := filepath.Join(l.TempDir(), "waggle.yaml")
	must(0, os.WriteFile(rules, []byte("routes: {"+routes+"}\n"), 0o600))
	listen, admin := must(testport.Reserve(l.Context())).String(), must(testport.Reserve(l.Context())).String()
	p := &proxy{
		lab: l, url: "http://" + listen, page: "http://" + admin + "/",
		args:   append([]string{"proxy", "--listen", listen, "--admin", admin, "--config", rules}, flags...),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
	}
	p.start()
	return p
}

func (p *proxy) start() {
	path, err := p.command()
	if err != nil {
		p.Fatal(err)
	}
	var said bytes.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(p.Context()), path, p.args...)
	cmd.Stderr = &said
	must(0, cmd.Start())
	p.kill = sync.OnceFunc(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // Wait only says that it was killed
		if p.Failed() {
			p.Logf("the proxy said:\n%.2000s", &said)
		}
	})
	p.Cleanup(p.kill)
	p.eventually("the proxy answers", func() bool { return p.fetch(p.page+"healthz") == "ok\n" })
}

// fetch returns the body, or nothing if there is none.
func (p *proxy) fetch(url string) string {
	res, err := p.client.Do(must(http.NewRequestWithContext(p.Context(), http.MethodGet, url, nil)))
	if err != nil {
		return ""
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return string(body)
}

// crowd asks for a path from n clients at once, and waits for their answers.
func (p *proxy) crowd(n int, path string) {
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() { p.fetch(p.url + path) })
	}
	clients.Wait()
}

// keepAsking asks for a path at each interval, answered or not, until the test ends.
func (p *proxy) keepAsking(path string, interval time.Duration) {
	var clients sync.WaitGroup
	p.Cleanup(clients.Wait)
	clients.Go(func() {
		for ; p.Context().Err() == nil; time.Sleep(interval) {
			clients.Go(func() { p.fetch(p.url + path) })
		}
	})
}
