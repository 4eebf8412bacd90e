package main

import (
	"context"
	"fmt"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/wagglehttp"
)

type side struct {
	load.Side
	gated  bool
	record load.Record
	rounds []load.Summary
}

const plainGo = "Plain Go"

// procsPerCore are the settings, besides the default, among which plain Go's best is chosen in hindsight.
var procsPerCore = []int{8, 32, 128}

// newSides returns the sides. Each gate starts cold, and keeps what it learns from round to round.
func newSides(w *workload, gate waggle.Config) []*side {
	goOn := func(context.Context) error { return nil }
	sides := []*side{{Side: load.Side{Name: plainGo, Handler: w.handler(goOn)}}}
	for _, n := range procsPerCore {
		n *= waggle.Cores()
		sides = append(sides, &side{Side: load.Side{Name: fmt.Sprintf("%s, `GOMAXPROCS` %d", plainGo, n), Handler: w.handler(goOn), SetProcs: load.Procs(n)}})
	}

	config := wagglehttp.Config{Targets: map[string]time.Duration{}}
	for _, r := range routes {
		config.Targets[r.path] = r.target
	}
	gated := func(name string, pause func(context.Context) error, setProcs func() func()) *side {
		gate.Name = name
		handler := config.Handler(waggle.NewGate(gate), w.handler(pause))
		return &side{Side: load.Side{Name: name, Handler: handler, SetProcs: setProcs}, gated: true}
	}
	return append(sides,
		gated("A gate alone", goOn, nil),
		gated("A gate and `Yield`", waggle.Yield, nil),
		gated("A gate and `SpareProcs`", goOn, waggle.SpareProcs),
	)
}
