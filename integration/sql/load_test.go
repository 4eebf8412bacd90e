package sql_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
)

// Queries that cannot finish must be refused before they take a connection,
// because pgx gives up the connection of a query that is cut off.
func TestTightDeadlinesUnderOverloadCauseFewReconnects(t *testing.T) {
	const (
		connections = 8
		length      = 100 * time.Millisecond // long beside a busy machine's jitter
		statement   = "SELECT pg_sleep(0.1)"
		queries     = 240
	)
	forBoth(t, waggle.Config{}, connections, func(t *testing.T, c *client) {
		var callers sync.WaitGroup
		for range 2 * connections {
			callers.Go(func() { _ = c.exec(t.Context(), statement) })
		}
		callers.Wait()

		var done, refused atomic.Int64
		arrivals := time.NewTicker(length / connections / 2)
		defer arrivals.Stop()
		for range queries {
			<-arrivals.C
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 4*length)
				defer cancel()
				if err := c.exec(ctx, statement); err == nil {
					done.Add(1)
				} else if errors.Is(err, waggle.ErrOverloaded) {
					refused.Add(1)
				}
			})
		}
		callers.Wait()
		reconnects := c.dials.Load() - connections
		t.Logf("of %d queries, %d finished and %d were refused, with %d reconnects", queries, done.Load(), refused.Load(), reconnects)
		if reconnects > queries/20 || done.Load() < queries/2*8/10 {
			t.Error("want few reconnects, and about half the queries to finish")
		}
	})
}

func TestARestartUnderLoad(t *testing.T) {
	forBoth(t, waggle.Config{}, 8, func(t *testing.T, c *client) {
		check(t, c.exec(t.Context(), "CREATE TABLE writes (id bigint PRIMARY KEY)"))
		var ids, acknowledged atomic.Int64
		write := func(ctx context.Context) error {
			const insert = "INSERT INTO writes VALUES ($1)"
			id := ids.Add(1)
			if id%2 == 0 {
				return c.exec(ctx, insert, id)
			}
			exec, commit, err := c.begin(ctx)
			if err != nil {
				return err
			}
			return errors.Join(exec(ctx, insert, id), commit())
		}
		running, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		defer callers.Wait()
		defer stop()
		for range 24 {
			callers.Go(func() {
				for running.Err() == nil {
					if write(t.Context()) == nil {
						acknowledged.Add(1)
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		progress := func() {
			goal := acknowledged.Load() + 200
			eventually(t, "writes to succeed", func() bool { return acknowledged.Load() > goal })
		}
		progress()
		check(t, pgtest.Shared(t).Restart(t.Context()))
		progress()
		stop()
		callers.Wait()

		if stored := c.column(t, "SELECT count(*) FROM writes")[0]; int64(stored) < acknowledged.Load() {
			t.Errorf("%d writes were acknowledged, and %d stored", acknowledged.Load(), stored)
		}
		for range 8 { // the whole cap is still there
			_, commit, err := c.begin(patient(t))
			check(t, err)
			defer func() { check(t, commit()) }()
		}
	})
}

func TestCancellationLosesNoSlot(t *testing.T) {
	forBoth(t, waggle.Config{}, 2, func(t *testing.T, c *client) {
		var callers sync.WaitGroup
		for seed := range uint64(8) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 40 {
					ctx, cancel := context.WithCancel(t.Context())
					time.AfterFunc(time.Duration(random.IntN(8000))*time.Microsecond, cancel)
					if random.IntN(2) == 0 {
						if r, closeRows, err := c.query(ctx, "SELECT generate_series(1, 300)"); err == nil {
							for r.Next() {
							}
							closeRows()
						}
					} else if exec, commit, err := c.begin(ctx); err == nil {
						_, _ = exec(ctx, "SELECT 1"), commit()
					}
				}
			})
		}
		callers.Wait()
		for range 2 {
			_, commit, err := c.begin(patient(t))
			check(t, err)
			defer func() { check(t, commit()) }()
		}
	})
}
