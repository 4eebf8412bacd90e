package waggleprom

import (
	"database/sql"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/waggle/waggle/wagglesql"
)

// dbMetrics have the names and types that client_golang's own collector gives them.
var dbMetrics = []struct {
	name, help string
	kind       prometheus.ValueType
	value      func(sql.DBStats) float64
}{
	{"max_open_connections", "Maximum number of open connections to the database.", prometheus.GaugeValue,
		func(s sql.DBStats) float64 { return float64(s.MaxOpenConnections) }},
	{"open_connections", "The number of established connections both in use and idle.", prometheus.GaugeValue,
		func(s sql.DBStats) float64 { return float64(s.OpenConnections) }},
	{"in_use_connections", "The number of connections currently in use.", prometheus.GaugeValue,
		func(s sql.DBStats) float64 { return float64(s.InUse) }},
	{"idle_connections", "The number of idle connections.", prometheus.GaugeValue,
		func(s sql.DBStats) float64 { return float64(s.Idle) }},
	{"wait_count_total", "The total number of connections waited for.", prometheus.CounterValue,
		func(s sql.DBStats) float64 { return float64(s.WaitCount) }},
	{"wait_duration_seconds_total", "The total time blocked waiting for a new connection.", prometheus.CounterValue,
		func(s sql.DBStats) float64 { return s.WaitDuration.Seconds() }},
	{"max_idle_closed_total", "The total number of connections closed due to SetMaxIdleConns.", prometheus.CounterValue,
		func(s sql.DBStats) float64 { return float64(s.MaxIdleClosed) }},
	{"max_idle_time_closed_total", "The total number of connections closed due to SetConnMaxIdleTime.", prometheus.CounterValue,
		func(s sql.DBStats) float64 { return float64(s.MaxIdleTimeClosed) }},
	{"max_lifetime_closed_total", "The total number of connections closed due to SetConnMaxLifetime.", prometheus.CounterValue,
		func(s sql.DBStats) float64 { return float64(s.MaxLifetimeClosed) }},
}

type dbCollector struct {
	db    *sql.DB
	descs []*prometheus.Desc // in the order of dbMetrics
}

// NewDBStatsCollector returns a collector of the standard go_sql_* metrics, with
// the values of [wagglesql.Stats]. It takes the place of the function of that name
// in client_golang's package collectors, and can share a registry with its results.
func NewDBStatsCollector(db *sql.DB, dbName string) prometheus.Collector {
	c := &dbCollector{db: db}
	// A registry refuses a metric whose help differs between collectors, so it is the standard text.
	for _, m := range dbMetrics {
		c.descs = append(c.descs, prometheus.NewDesc("go_sql_"+m.name, m.help, nil, prometheus.Labels{"db_name": dbName}))
	}
	return c
}

func (c *dbCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		descs <- d
	}
}

func (c *dbCollector) Collect(metrics chan<- prometheus.Metric) {
	stats := wagglesql.Stats(c.db)
	for i, m := range dbMetrics {
		metrics <- prometheus.MustNewConstMetric(c.descs[i], m.kind, m.value(stats))
	}
}
