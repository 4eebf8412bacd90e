package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/proxy"
	"github.com/waggle/waggle/internal/testport"
)

// A proxyScenario is the proxy before two upstreams, with clients of HTTP/1.1 and
// HTTP/2. They upload, download, read slowly, and open event streams and tunnels.
type proxyScenario struct {
	*proxy.Server
	upstreams [2]*upstream
	clients   [2]http.Transport
	dir       string
	stop      func() error

	posts   ledger
	logged  lineCount
	counted uint64        // by the metrics, at the last audit
	tries   atomic.Uint64 // a client repeats a GET whose connection closed with no answer
}

// A lineCount counts the lines of the access log, and the faults among them that give no cause.
type lineCount struct {
	atomic.Uint64
	unexplained atomic.Uint64
}

func (c *lineCount) Write(text []byte) (int, error) {
	var line struct {
		Status int
		Error  string
	}
	c.Add(1)
	// The upstreams answer no error of their own.
	if json.Unmarshal(text, &line) != nil || line.Status >= http.StatusBadRequest && line.Error == "" {
		c.unexplained.Add(1)
	}
	return len(text), nil
}

func newProxyScenario(ctx context.Context, log *slog.Logger) (_ scenario, err error) {
	p := new(proxyScenario)
	if p.dir, err = os.MkdirTemp("", "waggle-soak-"); err != nil {
		return nil, err
	}
	if *bodyDir != "" {
		if err := os.Setenv("TMPDIR", *bodyDir); err != nil {
			return nil, err
		}
	}
	c := proxy.Config{
		Addr: "0", Rules: filepath.Join(p.dir, "rules"), Timeout: stallBound, ServerTiming: true,
		AccessLog: "-", Stdout: &p.logged, Log: log,
	}
	for i := range p.upstreams {
		addr, err := testport.Reserve(ctx) // as it restarts
		if err != nil {
			return nil, err
		}
		u := &upstream{workers: make(backend, workers/len(p.upstreams)), posts: &p.posts, addr: addr.String()}
		if err := u.start(ctx); err != nil {
			return nil, err
		}
		p.upstreams[i], c.Upstreams = u, append(c.Upstreams, u.addr)
	}
	if err := p.writeRules(false); err != nil {
		return nil, err
	}
	if p.Server, err = proxy.Listen(ctx, c); err != nil {
		return nil, err
	}
	serving, drain := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error, 1)
	go func() { stopped <- p.Serve(serving) }()
	p.stop = func() error {
		drain()
		return <-stopped
	}
	p.clients[0].MaxIdleConnsPerHost = 256
	p.clients[1].Protocols = new(http.Protocols)
	p.clients[1].Protocols.SetUnencryptedHTTP2(true)
	return p, nil
}

func (p *proxyScenario) writeRules(shadow bool) error {
	return os.WriteFile(filepath.Join(p.dir, "rules"), fmt.Appendf(nil, "tenant_header: Tenant\nshadow: %t\n", shadow), 0o600)
}

func (p *proxyScenario) do(ctx context.Context, r request) outcome {
	form := [...]string{"sized", "sized", "sized", "sized", "sized", "chunked", "chunked", "chunked", "events", "tunnel"}[r.dice%10]
	client, size := &p.clients[r.dice/10%2], 1024
	large := r.dice/20%200 == 0 // enough for a spool's file
	if large {
		size = 6 << 20
	}
	want := content(r.id, size)
	method, body := http.MethodGet, io.Reader(nil)
	if r.dice/4000%4 == 0 {
		method, body = http.MethodPost, strings.NewReader(want)
	}
	url := fmt.Sprintf("%s/%s/%d?id=%[3]d&length=%d&fault=%d&size=%d&form=%s", p.URL(), r.class, r.id, r.length, r.fault, size, form)
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { p.tries.Add(1) }}
	out, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), method, url, body)
	if err != nil {
		return wrong
	}
	if r.id%20 == 0 {
		out.Header.Set("Tenant", strconv.Itoa(r.id))
	}
	if form == "tunnel" {
		out.Header["Connection"], out.Header["Upgrade"], client = []string{"Upgrade"}, []string{"soak"}, &p.clients[0]
	}
	res, err := client.RoundTrip(out)
	var got []byte
	if err == nil {
		defer res.Body.Close()
		if large {
			sleep(ctx, 100*time.Millisecond)
		}
		got, err = io.ReadAll(res.Body)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return abandoned
	case err != nil, res.StatusCode == http.StatusBadGateway, res.StatusCode == http.StatusGatewayTimeout:
		return failed
	case res.StatusCode == http.StatusServiceUnavailable:
		return refused
	case string(got) == want:
		return served
	}
	fmt.Fprintf(os.Stderr, "%s %s: %s %s with %d bytes, %.80q\n", method, url, res.Proto, res.Status, len(got), got)
	return wrong
}

func (p *proxyScenario) disturb(ctx context.Context, n int) error {
	all, _ := p.Upstreams()
	for _, u := range all {
		p.Config().Log.Info("upstream", "name", u.Name, "capacity", u.Capacity, "in_flight", u.InFlight)
	}
	u := p.upstreams[n%2]
	switch n % 5 {
	case 0:
		u.workers.freeze(ctx, stallBound+time.Second)
		return nil
	case 1:
		err := errors.Join(p.writeRules(true), p.Reload(ctx))
		sleep(ctx, time.Second)
		return errors.Join(err, p.writeRules(false), p.Reload(ctx))
	}
	return u.restart(ctx, time.Second)
}

func (p *proxyScenario) audit(told tally, counts waggle.Counts) error {
	for i := range p.clients {
		p.clients[i].CloseIdleConnections()
	}
	time.Sleep(idleTimeout) // for the proxy to see that
	for id, n := range p.posts.take() {
		if n > 1 {
			return fmt.Errorf("POST %d was sent on %d times", id, n)
		}
	}
	// An abandoned request may have reached neither the proxy nor its gate.
	answered, tries, logged := told[served]+told[refused]+told[failed], p.tries.Swap(0), p.logged.Swap(0)
	if counts.Arrived < answered || logged < counts.Arrived || logged > tries ||
		counts.Finished+counts.Cancelled < told[served] || counts.Refused.Total() < told[refused] {
		return fmt.Errorf("clients count %v in %d tries, the access log %d, and the gate %+v", told, tries, logged, counts)
	}
	earlier := p.counted
	upstreams, unsent := p.Upstreams()
	p.counted = 0
	for _, u := range append(upstreams, proxy.UpstreamStats{Responses: unsent}) {
		for _, n := range u.Responses {
			p.counted += n
		}
		if u.InFlight != 0 {
			return fmt.Errorf("%d requests are still counted at %s", u.InFlight, u.Name)
		}
	}
	if silent := p.logged.unexplained.Load(); p.counted-earlier != logged || silent > 0 {
		return fmt.Errorf("the metrics count %d responses and the access log %d, of which %d errors give no cause", p.counted-earlier, logged, silent)
	}
	return nil
}

func (p *proxyScenario) close(context.Context) error {
	for i := range p.clients {
		p.clients[i].CloseIdleConnections()
	}
	return errors.Join(p.stop(), p.upstreams[0].web.Close(), p.upstreams[1].web.Close(), os.RemoveAll(p.dir))
}
