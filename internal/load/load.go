// Package load sends planned HTTP traffic, and measures how late it is answered.
package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// maxConnections stays within the ports and files that a process may open.
	// A request past it waits for a connection, and that counts in its latency.
	maxConnections = 8000
	// timeout ends a run against a server that hangs.
	timeout = 2 * time.Minute
)

// A Request is one planned request.
type Request struct {
	At     time.Duration // when to send it, from the start of the run
	Route  string        // what it is reported under
	Target time.Duration
	Method string
	Path   string
	Body   string
}

// An Outcome is what became of a request.
type Outcome struct {
	Latency time.Duration // from the planned send time to the last byte
	Lag     time.Duration // the part of Latency by which the sender was late
	Status  int           // zero if there was no whole answer
	Fault   string        // what went wrong; empty if Status is 2xx
}

// refused reports whether the server turned the request away for lack of capacity.
func (o Outcome) refused() bool { return o.Status == http.StatusServiceUnavailable }

// Failed reports whether the request went wrong, other than by a refusal.
func (o Outcome) Failed() bool { return o.Fault != "" && !o.refused() }

// A Plan is a run's traffic.
type Plan struct {
	Address     string // the server's host and port
	Connections int    // to open beforehand, as a load balancer would have
	Requests    []Request

	// Callers, if set, closes the loop to measure capacity: a request waits until
	// fewer than this many are unanswered.
	Callers int
}

// Run sends each request at its time, however many are unanswered, and returns
// their outcomes in the same order. Requests must be sorted by time.
func Run(ctx context.Context, p Plan) ([]Outcome, error) {
	client, closeClient, err := connect(ctx, p.Address, min(p.Connections, maxConnections))
	if err != nil {
		return nil, err
	}
	defer closeClient()

	outcomes := make([]Outcome, len(p.Requests))
	var senders sync.WaitGroup
	inFlight := make(chan struct{}, cmp.Or(p.Callers, len(p.Requests)))
	start := time.Now()
	for i, r := range p.Requests {
		planned := start.Add(r.At)
		if !sleepUntil(ctx, planned) {
			break
		}
		inFlight <- struct{}{}
		senders.Go(func() {
			o := &outcomes[i]
			o.Lag = time.Since(planned)
			o.Status, o.Fault = send(ctx, client, p.Address, r)
			o.Latency = time.Since(planned)
			<-inFlight
		})
	}
	senders.Wait()
	return outcomes, ctx.Err()
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	if wait := time.Until(t); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// connect returns a client that has n connections ready, and dials more at need.
func connect(ctx context.Context, address string, n int) (_ *http.Client, closeClient func(), _ error) {
	var dialer net.Dialer
	ready := make(chan net.Conn, n)
	transport := &http.Transport{
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
		DisableCompression:  true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if conn, ok := <-ready; ok {
				return conn, nil
			}
			return dialer.DialContext(ctx, network, address)
		},
	}
	closeClient = func() {
		transport.CloseIdleConnections()
		for conn := range ready {
			conn.Close()
		}
	}
	var err error
	for err == nil && len(ready) < n {
		var conn net.Conn
		if conn, err = dialer.DialContext(ctx, "tcp", address); err == nil {
			ready <- conn
		}
	}
	close(ready)
	if err != nil {
		closeClient()
		return nil, nil, err
	}
	return &http.Client{Transport: transport, Timeout: timeout}, closeClient, nil
}

func send(ctx context.Context, client *http.Client, address string, r Request) (status int, fault string) {
	request, err := http.NewRequestWithContext(ctx, r.Method, "http://"+address+r.Path, strings.NewReader(r.Body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		fault = fmt.Sprintf("%s %s: %s: %s", r.Method, r.Path, response.Status, strings.TrimSpace(string(reason)))
	}
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, fault
}
