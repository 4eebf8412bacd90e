package load

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"time"
)

// A Side is one way of serving the traffic in a comparison. Sides take turns in
// one process, so that a machine whose speed drifts favours none.
type Side struct {
	Name    string
	Handler http.Handler
	// SetProcs, unless nil, sets GOMAXPROCS for each of the side's turns.
	SetProcs func() (restore func())
}

// Procs returns a Side's SetProcs for a fixed GOMAXPROCS.
func Procs(n int) func() (restore func()) {
	return func() func() {
		before := runtime.GOMAXPROCS(n)
		return func() { runtime.GOMAXPROCS(before) }
	}
}

// Turn serves the side on loopback while [RunIn] sends it a plan. Any failure but a refusal is an error.
func (s Side) Turn(ctx context.Context, command []string, p Plan) ([]Outcome, error) {
	if s.SetProcs != nil {
		defer s.SetProcs()()
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := http.Server{Handler: s.Handler}
	go func() { _ = server.Serve(listener) }() // a failure shows in the requests
	defer func() {
		// The handlers' clients are gone, so they end soon.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
	}()

	p.Address = listener.Addr().String()
	outcomes, err := RunIn(ctx, command, p)
	for _, o := range outcomes {
		if o.Failed() {
			return nil, fmt.Errorf("a request to %s failed: %s", s.Name, o.Fault)
		}
	}
	return outcomes, err
}

// A Record is what became of the requests of several turns.
type Record struct {
	requests []Request
	outcomes []Outcome
}

// Add takes in requests, with their outcomes in the same order.
func (r *Record) Add(requests []Request, outcomes []Outcome) {
	r.requests, r.outcomes = append(r.requests, requests...), append(r.outcomes, outcomes...)
}

// Report reports on all that was added.
func (r *Record) Report() Report { return Summarize(r.requests, r.outcomes) }
