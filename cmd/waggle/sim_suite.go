package main

import (
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/report"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/suite"
)

func newSimSuiteCommand() *cobra.Command {
	c := suite.Published()
	var number int
	cmd := &cobra.Command{
		Use:   "suite",
		Short: "Hold a gate with no settings to its targets, and search for services that it harms",
		Long: "Hold a gate with no settings to its targets, and search for services that it harms.\n\n" +
			"The whole takes several minutes of processor time. A miss is marked, and is not an error.",
		Example: "  waggle sim suite --only 'sleepers.*sharing' --capacity 8\n  waggle sim suite --only search\n  waggle sim suite --case 417",
	}
	f := cmd.Flags()
	f.Func("only", "run the rows whose names match `REGEXP`, and the search if \"search\" does", func(s string) (err error) {
		c.Only, err = regexp.Compile(s)
		return err
	})
	f.IntSliceVar(&c.Capacities, "capacity", c.Capacities, "the back end's cores or workers, in rows with no size of their own: a `list`")
	f.DurationVar(&c.Duration, "duration", c.Duration, "simulated time in each run of those rows")
	f.IntVar(&c.Runs, "runs", c.Runs, "runs to pool; a back end under 16 gets more in proportion")
	f.IntVar(&c.Cases, "cases", c.Cases, "how many services the search draws")
	f.IntVar(&number, "case", 0, "play only case `N` of the search, and describe it")
	f.Uint64Var(&c.Seed, "seed", c.Seed, "the same seed gives the same bytes")
	f.Lookup("capacity").DefValue = shortList(c.Capacities)
	prepare := func([]string) error {
		if f.Changed("case") && number < 1 {
			return fmt.Errorf("--case %d: the cases are numbered from 1", number)
		}
		return c.Validate()
	}
	return withReport(cmd, prepare, func(_ []string, progress sim.Progress) (*report.Report, error) {
		if f.Changed("case") {
			one, err := suite.PlayCase(c.Seed, number)
			if err != nil {
				return nil, err
			}
			return report.SuiteCase(one), nil
		}
		result, err := suite.Run(cmd.Context(), c, progress)
		if err != nil {
			return nil, err
		}
		return report.Suite(result), nil
	})
}
