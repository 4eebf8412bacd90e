package demo

import "github.com/waggle/waggle/internal/load"

// A Result is what the demo measured. Its Figures are of all runs together.
type Result struct {
	Plain     Figures `json:"plain"`
	PlainBest Figures `json:"plain_best"`
	Waggle    Figures `json:"waggle"`

	Runs               []RunResult `json:"runs"`
	TimesLower         load.Spread `json:"times_lower"` // Waggle's mean tardiness than plain Go's, over the runs
	TimesLowerThanBest load.Spread `json:"times_lower_than_best"`

	Seed        uint64  `json:"seed"` // of the first run
	Steady      bool    `json:"steady"`
	Capacity    float64 `json:"capacity_per_s"` // the median of the runs'
	Cores       int     `json:"cores"`
	Procs       int     `json:"gomaxprocs"` // of plain Go at its best
	Connections int     `json:"connections"`
	Database    string  `json:"database"` // SQLite or PostgreSQL
}

// Figures are the results for one way of serving the shop.
type Figures struct {
	load.Report
	Orders int `json:"orders"` // in its database, with those of the warm-ups and of any side that shares it
}

// A RunResult is what one run measured.
type RunResult struct {
	Seed      uint64       `json:"seed"`
	Capacity  float64      `json:"capacity_per_s"` // of plain Go at its best
	Plain     load.Summary `json:"plain"`
	PlainBest load.Summary `json:"plain_best"`
	Waggle    load.Summary `json:"waggle"`
}

func (r RunResult) timesLower() float64         { return r.Waggle.TimesLower(r.Plain) }
func (r RunResult) timesLowerThanBest() float64 { return r.Waggle.TimesLower(r.PlainBest) }
