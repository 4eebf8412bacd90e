package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/waggle/waggle/cmd/waggle/internal/report"
	"github.com/waggle/waggle/sim"
)

func newSimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sim",
		Short:   "Replay your own log, repeat the papers' experiments, or test the gate, in simulated time",
		Example: "  waggle sim replay access.log --cores 8\n  waggle sim asets --report asets.html",
	}
	cmd.AddCommand(newSimReplayCommand(), newSimASETSCommand(), newSimBeesCommand(), newSimSuiteCommand())
	return cmd
}

// withReport gives cmd the output flags. It has cmd check its own flags with
// prepare, and then write what simulate returns.
func withReport(cmd *cobra.Command, prepare func(args []string) error, simulate func(args []string, progress sim.Progress) (*report.Report, error)) *cobra.Command {
	format := report.Table
	var page, plots string
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(&format, "format", "what to print")
	cmd.Flags().StringVar(&page, "report", "", "also write a self-contained page with plots to `FILE.html`")
	cmd.Flags().StringVar(&plots, "plots", "", "also write each plot as an SVG file in `DIR`")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		// "--report *.log" would otherwise write over the first log.
		if ext := filepath.Ext(page); page != "" && ext != ".html" && ext != ".htm" {
			return fmt.Errorf("--report names the page to write, which must end in .html; %s does not", page)
		}
		return prepare(args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// A run can take minutes, so learn first whether its page has somewhere to go.
		if _, err := os.Stat(filepath.Dir(page)); err != nil {
			return fmt.Errorf("--report: %w", err)
		}
		progress, done := newSimProgress(cmd)
		r, err := simulate(args, progress)
		done()
		if err == nil {
			err = r.Write(cmd.OutOrStdout(), cmd.ErrOrStderr(), format)
		}
		if err == nil && page != "" {
			err = r.WritePage(page)
		}
		if err == nil && plots != "" {
			err = r.WritePlots(plots)
		}
		return err
	}
	return cmd
}

// newSimProgress draws a bar on standard error, if that is a terminal.
func newSimProgress(cmd *cobra.Command) (progress sim.Progress, done func()) {
	stderr, ok := cmd.ErrOrStderr().(*os.File)
	if !ok || !term.IsTerminal(int(stderr.Fd())) {
		return nil, func() {}
	}
	const steps = 1000
	bar := progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(stderr), progressbar.OptionSetDescription("simulating"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return func(share float64) { _ = bar.Set(int(share * steps)) }, func() { _ = bar.Finish() }
}
