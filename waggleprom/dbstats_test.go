package waggleprom_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/waggleprom"
	"github.com/waggle/waggle/wagglesql"
)

// slowPing is a database that takes a second to answer a ping, and does nothing else.
type slowPing struct {
	driver.Connector
	driver.Conn
}

func (s slowPing) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (slowPing) Close() error                                   { return nil }

func (slowPing) Ping(context.Context) error {
	time.Sleep(time.Second)
	return nil
}

func TestDBStatsAreTheStandardOnesOfAPlainDB(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain, gated := sql.OpenDB(slowPing{}), wagglesql.OpenDB(waggle.NewGate(waggle.Config{}), slowPing{})
		for _, db := range []*sql.DB{plain, gated} {
			defer db.Close()
			db.SetMaxOpenConns(2)
			var callers sync.WaitGroup
			for range 7 {
				callers.Go(func() {
					if err := db.PingContext(t.Context()); err != nil {
						t.Error(err)
					}
				})
				synctest.Wait()
			}
			callers.Wait()
		}
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(collectors.NewDBStatsCollector(plain, "plain"), waggleprom.NewDBStatsCollector(gated, "gated"))
		families, err := registry.Gather()
		if err != nil || len(families) != 9 {
			t.Fatalf("%d families, %v", len(families), err)
		}
		for _, f := range families {
			m := f.GetMetric()
			if len(m) != 2 || m[0].GetGauge().GetValue() != m[1].GetGauge().GetValue() || m[0].GetCounter().GetValue() != m[1].GetCounter().GetValue() {
				t.Errorf("%s: %v", f.GetName(), m)
			}
		}
	})
}
