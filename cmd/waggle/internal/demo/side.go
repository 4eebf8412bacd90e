package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/stage"
)

// Figures are the results for one way of serving the shop.
type Figures struct {
	load.Report
	Orders int `json:"orders"` // in the database, with those of the warm-up
}

// A side is one of the two shops in the comparison, with its own database and server.
type side struct {
	name        string
	loadCommand []string
	store       *shop.Store
	listener    net.Listener
	server      http.Server
	rt          *stage.Runtime // nil in plain Go
	sources     []waggle.Source

	requests []load.Request // of all rounds
	outcomes []load.Outcome
	receipts int // successful checkouts, with those of the warm-up
}

func openPlain(ctx context.Context, c Config, dir string) (*side, error) {
	s, err := openSide(ctx, c, dir, "plain Go", nil)
	if err != nil {
		return nil, err
	}
	s.serve(shop.Plain(s.store))
	return s, nil
}

func openWaggle(ctx context.Context, c Config, dir string) (*side, error) {
	gate, dbGate := waggle.NewGate(waggle.Config{Name: "shop", Level: c.Level}), waggle.NewGate(waggle.Config{Name: "database"})
	s, err := openSide(ctx, c, dir, "Waggle", dbGate)
	if err != nil {
		return nil, err
	}
	s.rt = stage.NewRuntime(stage.RuntimeConfig{Name: "checkout"})
	s.sources = []waggle.Source{gate, s.rt}
	if c.Database != "" {
		s.sources = append(s.sources, dbGate)
	}
	s.serve(shop.Waggle(s.store, gate, s.rt, c.MaxBatch))
	return s, nil
}

// openSide stocks a shop. On PostgreSQL its queries wait in dbGate, unless that is nil.
func openSide(ctx context.Context, c Config, dir, name string, dbGate *waggle.Gate) (*side, error) {
	store, err := createStore(ctx, c, filepath.Join(dir, name), dbGate)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &side{name: name, loadCommand: c.LoadCommand, store: store, listener: listener}, nil
}

func createStore(ctx context.Context, c Config, dir string, dbGate *waggle.Gate) (*shop.Store, error) {
	if c.Database != "" {
		return shop.CreateOnPostgres(ctx, c.Database, c.Shop, shop.Pool{Connections: c.Connections, Gate: dbGate})
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return shop.Create(ctx, dir, c.Shop, c.Connections)
}

func (s *side) serve(h http.Handler) {
	s.server.Handler = h
	go func() { _ = s.server.Serve(s.listener) }() // a failure shows in the requests
}

func (s *side) close() error {
	_ = s.listener.Close() // the server may have done so, or may never have had it
	// Wait for the handlers before closing the database. Their clients are gone, so they end soon.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = s.server.Shutdown(ctx)
	var err error
	if s.rt != nil {
		err = s.rt.Close(context.Background())
	}
	return errors.Join(err, s.store.Close())
}

// send runs a plan from a second process. Any failure but a refusal is an error.
func (s *side) send(ctx context.Context, p load.Plan) ([]load.Outcome, error) {
	p.Address = s.listener.Addr().String()
	outcomes, err := load.RunIn(ctx, s.loadCommand, p)
	if err != nil {
		return nil, err
	}
	for i, o := range outcomes {
		switch {
		case o.Failed():
			return nil, fmt.Errorf("a request to %s failed: %s", s.name, o.Fault)
		case o.Status == http.StatusOK && p.Requests[i].Route == shop.RouteCheckout:
			s.receipts++
		}
	}
	return outcomes, nil
}

// throughput sends requests that are all due at once, and returns how many were
// answered a second.
func (s *side) throughput(ctx context.Context, p load.Plan) (float64, error) {
	outcomes, err := s.send(ctx, p)
	var last time.Duration
	for _, o := range outcomes {
		last = max(last, o.Latency)
	}
	return float64(len(outcomes)) / last.Seconds(), err
}

// measure sends one round, and adds it to the side's figures.
func (s *side) measure(ctx context.Context, p load.Plan) (load.Summary, error) {
	outcomes, err := s.send(ctx, p)
	if err != nil {
		return load.Summary{}, err
	}
	s.requests, s.outcomes = append(s.requests, p.Requests...), append(s.outcomes, outcomes...)
	return load.Summarize(p.Requests, outcomes).Summary, nil
}

// figures checks that receipts, orders and stock add up, and reports on all rounds.
func (s *side) figures(ctx context.Context) (Figures, error) {
	orders, err := s.store.Orders(ctx)
	if err := errors.Join(err, s.store.Audit(ctx)); err != nil {
		return Figures{}, fmt.Errorf("%s: %w", s.name, err)
	}
	if orders != s.receipts {
		return Figures{}, fmt.Errorf("%s gave %d receipts, but saved %d orders", s.name, s.receipts, orders)
	}
	return Figures{load.Summarize(s.requests, s.outcomes), orders}, nil
}
