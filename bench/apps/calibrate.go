package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A calibration is what the application does with nothing in front.
type calibration struct {
	Unloaded map[string]time.Duration // each kind's median time, alone
	Capacity float64                  // requests a second, for the mix
}

// target is ten times a kind's unloaded time, and no less than the 100 ms that feels instant.
func (c calibration) target(kind string) time.Duration {
	return max(10*c.Unloaded[kind], 100*time.Millisecond).Round(time.Millisecond)
}

// calibrated warms the application, and reads its calibration from file or measures it.
func (s *site) calibrated(ctx context.Context, file string, each time.Duration) (c calibration, err error) {
	log.Println("warming up")
	d := s.dice(0, calibrating)
	if _, err := d.unloaded(ctx, 0); err != nil {
		return c, err
	}
	if _, err := d.throughput(ctx, each); err != nil {
		return c, err
	}
	if err := readJSON(file, &c); err == nil {
		if c.Capacity <= 0 || slices.ContainsFunc(s.app.kinds, func(k kind) bool { return c.Unloaded[k.name] <= 0 }) {
			return c, fmt.Errorf("%s is not a calibration of %s", file, s.app.name)
		}
		return c, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	log.Println("measuring unloaded times and capacity")
	if c.Unloaded, err = d.unloaded(ctx, each); err != nil {
		return c, err
	}
	if c.Capacity, err = d.throughput(ctx, each); err != nil || file == "" {
		return c, err
	}
	return c, writeJSON(file, c)
}

// unloaded sends the kinds in turn, one request at a time, and each at least once.
func (d *dice) unloaded(ctx context.Context, duration time.Duration) (map[string]time.Duration, error) {
	client := newClient()
	defer client.CloseIdleConnections()
	times := map[string][]time.Duration{}
	for start := time.Now(); len(times) == 0 || time.Since(start) < duration; {
		var faults error
		for _, k := range d.site.app.kinds {
			o := send(ctx, client, d.site.addr, d.request(k), time.Now())
			if o.Fault != "" {
				faults = errors.Join(faults, errors.New(o.Fault))
			}
			times[k.name] = append(times[k.name], o.Latency)
		}
		if faults != nil {
			return nil, faults
		}
	}
	medians := map[string]time.Duration{}
	for name, all := range times {
		slices.Sort(all)
		medians[name] = all[len(all)/2]
	}
	return medians, nil
}

// throughput is the rate at which four callers for each core are answered. It deals
// from shuffled decks, so that luck with the rare heavy kinds does not move it.
func (d *dice) throughput(ctx context.Context, duration time.Duration) (float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	client := newClient()
	defer client.CloseIdleConnections()
	var senders sync.WaitGroup
	callers := make(chan struct{}, 4*runtime.NumCPU())
	deck, sent, start := d.site.app.deck(), 0, time.Now()
	for ; ctx.Err() == nil && time.Since(start) < duration; sent++ {
		if sent%len(deck) == 0 {
			d.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		r := d.request(deck[sent%len(deck)])
		callers <- struct{}{}
		senders.Go(func() {
			if o := send(ctx, client, d.site.addr, r, time.Now()); o.Fault != "" {
				fail(errors.New(o.Fault))
			}
			<-callers
		})
	}
	// Stop the clock while every caller is still busy, and leave their requests out.
	rate := float64(max(sent-cap(callers), 1)) / time.Since(start).Seconds()
	senders.Wait()
	return rate, context.Cause(ctx)
}

func readJSON[T any](file string, into *T) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func writeJSON[T any](file string, value T) error {
	text, err := json.MarshalIndent(value, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}
