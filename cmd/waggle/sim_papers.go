package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/report"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/asets"
	"github.com/waggle/waggle/sim/bees"
)

func newSimASETSCommand() *cobra.Command {
	c := asets.Published()
	cmd := &cobra.Command{
		Use:     "asets",
		Short:   "Repeat the ASETS paper's experiment: five orders on one preemptive server",
		Example: "  waggle sim asets --runs 1000 --report asets.html",
	}
	f := cmd.Flags()
	f.IntVar(&c.MinLength, "min-length", c.MinLength, "the shortest transaction, in time units")
	f.IntVar(&c.MaxLength, "max-length", c.MaxLength, "the longest transaction")
	f.Float64Var(&c.Alpha, "alpha", c.Alpha, "how far the Zipf lengths lean to short ones")
	f.Float64SliceVar(&c.KMax, "kmax", c.KMax, "the most slack, as a multiple of length: a `list`")
	f.Float64SliceVar(&c.Utilization, "utilization", c.Utilization, "the arrival rate times the mean length: a `list`")
	f.IntVar(&c.Transactions, "transactions", c.Transactions, "transactions in each run")
	f.IntVar(&c.Runs, "runs", c.Runs, "runs to average")
	f.Uint64Var(&c.Seed, "seed", c.Seed, "the same seed gives the same bytes")
	f.BoolVar(&c.Hard, "hard-deadlines", false, "drop what cannot meet its deadline, and report the share dropped")
	f.Float64Var(&c.Updates, "updates", 0, "the share of transactions that write, and conflict with others on their item")
	f.IntVar(&c.Items, "items", c.Items, "with --updates, how many items there are to lock")
	f.Lookup("kmax").DefValue, f.Lookup("utilization").DefValue = shortList(c.KMax), shortList(c.Utilization)
	prepare := func([]string) error { return c.Validate() }
	return withReport(cmd, prepare, func(_ []string, progress sim.Progress) (*report.Report, error) {
		result, err := asets.Run(cmd.Context(), c, progress)
		if err != nil {
			return nil, err
		}
		return report.ASETS(result), nil
	})
}

func newSimBeesCommand() *cobra.Command {
	c := bees.Published()
	setting, loads := c.Settings[0], []float64{c.Settings[0].Load}
	cmd := &cobra.Command{
		Use:   "bees",
		Short: "Repeat the honeybee paper's experiment: workers divided between two stages",
		Long: "Repeat the honeybee paper's experiment: workers divided between two stages.\n\n" +
			"With none of --load, --r and --cv, it runs the settings of the paper's Figures 2 and 3.",
		Example: "  waggle sim bees --report bees.html\n  waggle sim bees --load 4.4,8",
	}
	f := cmd.Flags()
	f.Float64SliceVar(&loads, "load", loads, "how many workers the requests would keep busy: a `list`")
	f.Float64Var(&setting.R, "r", setting.R, "the share of service time that needs a processor")
	f.Float64Var(&setting.CV, "cv", setting.CV, "service times' coefficient of variation: 1 is exponential, others are gamma")
	f.Float64SliceVar(&c.P, "p", c.P, "the second stage's service time over the first's: a `list`")
	f.DurationVar(&c.Flip, "flip", c.Flip, "add a row in which p flips between 0.25 and 4 this often; 0 for none")
	f.DurationVar(&c.Gap, "gap", c.Gap, "the mean time between arrivals")
	f.IntVar(&c.Workers, "workers", c.Workers, "workers for both stages")
	f.IntVar(&c.Processors, "processors", c.Processors, "processors that the workers share")
	f.Float64Var(&c.Dance.M, "m", c.Dance.M, "the dance's highest probability of moving nobody")
	f.DurationVar(&c.Dance.Tm, "tm", c.Dance.Tm, "the delay at which the dance reaches it")
	f.DurationVar(&c.Dance.W, "w", c.Dance.W, "the dance's constant search delay")
	f.IntVar(&c.Dance.Group, "group", c.Dance.Group, "delays that the dance averages for each decision")
	f.IntVar(&c.Requests, "requests", c.Requests, "requests in each run")
	f.IntVar(&c.Runs, "runs", c.Runs, "runs to average")
	f.Uint64Var(&c.Seed, "seed", c.Seed, "the same seed gives the same bytes")
	f.Lookup("load").DefValue, f.Lookup("p").DefValue = shortList(loads), shortList(c.P)
	prepare := func([]string) error {
		if slices.ContainsFunc([]string{"load", "r", "cv"}, f.Changed) {
			c.Settings = nil
			for _, setting.Load = range loads {
				c.Settings = append(c.Settings, setting)
			}
		}
		return c.Validate()
	}
	return withReport(cmd, prepare, func(_ []string, progress sim.Progress) (*report.Report, error) {
		result, err := bees.Run(cmd.Context(), c, progress)
		if err != nil {
			return nil, err
		}
		return report.Bees(result), nil
	})
}

// shortList writes a default as one would type it. pflag gives brackets and six decimals.
func shortList[T int | float64](values []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",")
}
