package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

func echoes(node *wagglenats.Node) (shared, partitioned stage.Flow[[]byte, []byte]) {
	echo := stage.Each(func(_ context.Context, b []byte) ([]byte, error) { return b, nil })
	return wagglenats.Shared(node, "shared", echo, stage.Config{}),
		wagglenats.Partitioned(node, "partitioned", binary.BigEndian.Uint64, func(stage.Partition) stage.Handler[[]byte, []byte] { return echo }, stage.Config{})
}

// replyToRequests is the peer at its fastest: no codec, and no goroutine but the subscription's.
func replyToRequests(url string) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	if _, err := conn.Subscribe("echo", func(m *nats.Msg) { _ = m.Respond(m.Data) }); err != nil {
		return err
	}
	return conn.Flush()
}

type caller func(context.Context, []byte) ([]byte, error)

func measureCost(l *lab) error {
	_, urls, err := l.startServers(1)
	if err != nil {
		return err
	}
	r := &nodeRole{Stages: "cost", URL: urls[0]}
	if _, _, err := l.start(role{Node: r}); err != nil {
		return err
	}
	node, _, leave, err := l.joinAsCaller(r)
	if err != nil {
		return err
	}
	defer leave()
	conn, err := nats.Connect(r.URL)
	if err != nil {
		return err
	}
	defer conn.Close()
	shared, partitioned := echoes(node)
	contenders := []struct {
		name string
		call caller
	}{
		{"NATS request and reply", func(ctx context.Context, b []byte) ([]byte, error) {
			m, err := conn.RequestWithContext(ctx, "echo", b)
			if err != nil {
				return nil, err
			}
			return m.Data, nil
		}},
		{"Shared stage", shared.Call},
		{"Partitioned stage", partitioned.Call},
	}

	var rows []table.Row
	for _, c := range []struct{ callers, size int }{{256, 16}, {1, 16}, {256, 1 << 10}, {16, 256 << 10}} {
		rates := make([][]float64, len(contenders))
		for round := -1; round < *rounds; round++ { // the first warms up
			for i, contender := range contenders {
				rate, err := drive(contender.call, c.callers, c.size)
				if err != nil {
					return fmt.Errorf("%s: %w", contender.name, err)
				}
				if round >= 0 {
					rates[i] = append(rates[i], rate)
				}
			}
		}
		for i, contender := range contenders {
			ratios := make([]float64, *rounds) // within each round, as the machine's speed drifts
			for round := range ratios {
				ratios[round] = rates[i][round] / rates[0][round]
			}
			rate, ratio := median(rates[i]), median(ratios)
			rows = append(rows, table.Row{c.callers, c.size, contender.name, fmt.Sprintf("%.0f", rate),
				fmt.Sprintf("%.1f", 1e6*float64(c.callers)/rate), fmt.Sprintf("%.2f", ratio), fmt.Sprintf("%.2f", 1/ratio)})
		}
	}
	printTable(table.Row{"Callers", "Bytes", "Way", "Calls/s", "Mean µs", "Throughput ratio", "Latency ratio"}, rows)
	return nil
}

// drive returns the calls per second that closed-loop callers get. Each input begins with a new number.
func drive(call caller, callers, size int) (float64, error) {
	var group errgroup.Group
	var stop atomic.Bool
	counts := make([]struct {
		atomic.Int64
		_ [56]byte // a shared cache line would cost more than a call
	}, callers)
	total := func() (n int64) {
		for i := range counts {
			n += counts[i].Load()
		}
		return n
	}
	for c := range callers {
		group.Go(func() error {
			in := make([]byte, size)
			for n := uint64(c) << 32; !stop.Load(); n++ {
				binary.BigEndian.PutUint64(in, n)
				out, err := call(context.Background(), in)
				if err != nil {
					return err
				}
				if len(out) != size || binary.BigEndian.Uint64(out) != n {
					return fmt.Errorf("call %d got another's answer", n)
				}
				counts[c].Add(1)
			}
			return nil
		})
	}
	time.Sleep(*length / 5)
	start, before := time.Now(), total()
	time.Sleep(*length)
	rate := float64(total()-before) / time.Since(start).Seconds()
	stop.Store(true)
	return rate, group.Wait()
}
