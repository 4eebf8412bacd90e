package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/internal/load"
)

// loadCycle is the load that Serve repeats, with rates as shares of the shop's capacity.
var loadCycle = []load.Phase{
	{Duration: 4 * time.Second, Rate: baseLoad},
	{Duration: time.Second, Rate: burstLoad},
	{Duration: 6 * time.Second, Rate: baseLoad},
	{Duration: 3 * time.Second, Rate: 0.7}, // a gradual rise and fall
	{Duration: 3 * time.Second, Rate: 0.9},
	{Duration: 5 * time.Second, Rate: 1.3},
	{Duration: 3 * time.Second, Rate: 0.8},
	{Duration: 5 * time.Second, Rate: baseLoad},
	{Duration: 15 * time.Second, Rate: 0.25}, // a quiet spell, long enough for the page to turn green
}

// Serve keeps Waggle's shop running under changing load, with its dashboard on
// l, and calls ready once that answers. When ctx ends, it removes the shop as
// [Run] does, and returns nil.
func Serve(ctx context.Context, c Config, l net.Listener, ready func()) error {
	c.Shop.Stock = math.MaxInt32 // it must not sell out
	return withSetup(ctx, c, func(c Config, dir string) (err error) {
		fmt.Fprintln(c.Progress, "Stocking the shop")
		db, err := openGatedDatabase(ctx, c, dir)
		if err != nil {
			return unlessStopped(ctx, err)
		}
		s := withWaggle(c, db)
		defer func() { err = errors.Join(err, s.close(), db.store.Close()) }()

		// This comes before ready, because a browser that is starting would spoil the measurement.
		fmt.Fprintln(c.Progress, "Measuring its capacity")
		capacity, err := measureCapacity(ctx, c, s)
		if err != nil {
			return unlessStopped(ctx, err)
		}
		fmt.Fprintf(c.Progress, "  %.0f requests a second\n", capacity)

		group, running := errgroup.WithContext(ctx)
		var recordings []waggle.Source
		for _, source := range s.sources {
			recordings = append(recordings, dashboard.Record(running, source))
		}
		web := &http.Server{Handler: dashboard.Handler(recordings...), ReadHeaderTimeout: 10 * time.Second}
		// Shutdown would wait 5 s for any spare connection that a browser has opened.
		context.AfterFunc(running, func() { _ = web.Close() })
		group.Go(func() error { return web.Serve(l) })
		ready()
		group.Go(func() error { return repeatLoad(running, c, s, capacity) })
		return unlessStopped(ctx, group.Wait())
	})
}

// unlessStopped drops an error that the end of ctx explains. Ctrl-C also reaches
// the load process, whose death may be noticed a moment before ctx ends.
func unlessStopped(ctx context.Context, err error) error {
	if errors.Is(err, shop.ErrLeftBehind) {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(200 * time.Millisecond):
		return err
	}
}

// repeatLoad sends loadCycle over and over, until ctx ends or a request fails.
func repeatLoad(ctx context.Context, c Config, s *side, capacity float64) error {
	var phases []load.Phase
	var length time.Duration
	for _, p := range loadCycle {
		if c.Steady {
			p.Rate = baseLoad
		}
		phases, length = append(phases, load.Phase{Duration: p.Duration, Rate: p.Rate * capacity}), length+p.Duration
	}
	for round := 0; ; round++ {
		if _, err := s.send(ctx, c, load.Plan{Requests: plan(c, round, phases, length)}); err != nil {
			return err
		}
	}
}
