package demo

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/stage"
)

// A side is one way of serving the shop, for one run.
type side struct {
	load.Side
	mark    string // takes the place of anySide
	db      *database
	rt      *stage.Runtime // nil in plain Go
	sources []waggle.Source
}

func asPlainGo(db *database) *side {
	return &side{Side: load.Side{Name: "plain Go", Handler: shop.Plain(db.store)}, mark: "side1-", db: db}
}

func atItsBest(c Config, db *database) *side {
	return &side{Side: load.Side{Name: "plain Go at its best", Handler: shop.Plain(db.store), SetProcs: load.Procs(c.Procs)}, mark: "side2-", db: db}
}

func withWaggle(c Config, db *database) *side {
	gate := waggle.NewGate(waggle.Config{Name: "shop", Level: c.Level})
	rt := stage.NewRuntime(stage.RuntimeConfig{Name: "checkout"})
	s := &side{
		Side: load.Side{Name: "Waggle", Handler: shop.Waggle(db.store, gate, rt, c.MaxBatch), SetProcs: waggle.SpareProcs},
		mark: "side3-", db: db, rt: rt, sources: []waggle.Source{gate, rt},
	}
	if db.gate != nil {
		s.sources = append(s.sources, db.gate)
	}
	return s
}

func (s *side) close() error {
	if s.rt == nil {
		return nil
	}
	return s.rt.Close(context.Background())
}

// send runs a plan from a second process. Any failure but a refusal is an error.
func (s *side) send(ctx context.Context, c Config, p load.Plan) ([]load.Outcome, error) {
	p.Requests = slices.Clone(p.Requests)
	for i := range p.Requests {
		p.Requests[i].Body = strings.Replace(p.Requests[i].Body, anySide, s.mark, 1)
	}
	outcomes, err := s.Turn(ctx, c.LoadCommand, p)
	for i, o := range outcomes {
		if o.Status == http.StatusOK && p.Requests[i].Route == shop.RouteCheckout {
			s.db.receipts++
		}
	}
	return outcomes, err
}

// throughput sends requests that are all due at once, and returns how many were
// answered a second.
func (s *side) throughput(ctx context.Context, c Config, p load.Plan) (float64, error) {
	outcomes, err := s.send(ctx, c, p)
	var last time.Duration
	for _, o := range outcomes {
		last = max(last, o.Latency)
	}
	return float64(len(outcomes)) / last.Seconds(), err
}
