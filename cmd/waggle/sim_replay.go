package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/waggle/waggle/cmd/waggle/internal/accesslog"
	"github.com/waggle/waggle/cmd/waggle/internal/report"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

func newSimReplayCommand() *cobra.Command {
	var (
		c       = replay.Config{Targets: map[string]time.Duration{}}
		read    accesslog.Options
		targets []string // as they were typed
	)
	cmd := &cobra.Command{
		Use:   "replay [FILE...]",
		Short: "Say what Waggle would have done for the traffic in a request log",
		Long: "Say what Waggle would have done for the traffic in a request log.\n\n" +
			"It reads the logs of nginx, Apache, HAProxy, Caddy, Traefik, Envoy, AWS ALB, Cloudflare,\n" +
			"gunicorn, uWSGI, Rails, PostgreSQL, MySQL and waggle proxy, and also JSON lines, CSV,\n" +
			"key=value lines and W3C logs, plain or gzipped. With no FILE, or with -, it reads standard input.",
		Example: "  waggle sim replay access.log access.log.1.gz\n" +
			"  waggle sim replay gunicorn.log --workers 9 --cores 4 --target 300ms --report replay.html",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: completeFile,
	}
	f := cmd.Flags()
	f.Float64Var(&c.Cores, "cores", 0, "the back end's requests share `N` cores (default: fitted from the log)")
	f.IntVar(&c.Workers, "workers", 0, "the back end has `N` workers and a first-come queue, as gunicorn and PHP-FPM do (default: fitted)")
	f.Func("target", "when a request is late, as `[CLASS=]TIME`; may be repeated (default 4 times its length)", func(s string) error {
		targets = append(targets, "--target", s)
		return setTarget(&c, s)
	})
	f.StringVar(&read.TimeField, "time-field", "", "the column, key or nginx variable that holds the timestamp")
	f.StringVar(&read.DurationField, "duration-field", "", "the one that holds the duration")
	f.StringVar(&read.ClassField, "class-field", "", "the one that holds the path, statement or label")
	f.StringVar(&read.Unit, "unit", "", "what a duration of 1 stands for: `s|ms|us|ns|TIME`")
	f.StringVar(&read.TimeUnit, "time-unit", "", "what a timestamp of 1 stands for: `s|ms|us|ns|TIME`")
	f.StringVar(&read.LogFormat, "log-format", "", "the nginx, Apache or gunicorn format that wrote the log")
	f.StringVar(&read.Stamp, "stamp", "", "what timestamps mark of a request: its `start|end`")
	f.StringVar(&read.DateOrder, "date-order", "", "how to read dates such as 03/04/2026: `dmy|mdy`")
	f.StringVar(&read.DecimalMark, "decimal-mark", "", "how to read numbers such as 1,234: `point|comma`")
	prepare := func(paths []string) error {
		if f.Changed("cores") && c.Cores < 1 || f.Changed("workers") && c.Workers < 1 {
			return errors.New("the number of cores or workers must be at least 1; leave the flag out to fit it from the log")
		}
		if stdin, ok := cmd.InOrStdin().(*os.File); ok && len(paths) == 0 && term.IsTerminal(int(stdin.Fd())) {
			return errors.New("name a log to replay, or pipe one in")
		}
		return errors.Join(replay.Validate(c), read.Validate())
	}
	return withReport(cmd, prepare, func(paths []string, progress sim.Progress) (*report.Report, error) {
		if os.Getenv("GOGC") == "" {
			// A log has no pointers, so collecting often costs little, and its memory is not doubled.
			defer debug.SetGCPercent(debug.SetGCPercent(25))
		}
		log, err := accesslog.ReadFiles(cmd.Context(), paths, cmd.InOrStdin(), read)
		if doubt, ok := errors.AsType[*accesslog.DoubtError](err); ok {
			return nil, fmt.Errorf("%w\nThis reads it, but check the values that it adds, which are guesses:\n  %s",
				err, shellLine(slices.Concat(strings.Fields(cmd.CommandPath()), paths, givenFlags(f), targets, doubt.Flags)))
		} else if err != nil {
			return nil, err
		}
		result, err := replay.Play(cmd.Context(), log, c, progress)
		if err != nil {
			return nil, err
		}
		return report.Replay(log, result), nil
	})
}

// setTarget cuts at the last "=", since a statement's class may hold others.
func setTarget(c *replay.Config, flag string) error {
	cut := strings.LastIndexByte(flag, '=')
	target, err := time.ParseDuration(flag[cut+1:])
	switch {
	case err != nil || target <= 0:
		return errors.New("want a time above zero, such as 250ms or 2s")
	case cut < 0:
		c.Target = target
	default:
		c.Targets[flag[:cut]] = target
	}
	return nil
}

// givenFlags returns those that were set, but for any that keeps no value.
func givenFlags(flags *pflag.FlagSet) (words []string) {
	flags.Visit(func(f *pflag.Flag) {
		if value := f.Value.String(); value != "" {
			words = append(words, "--"+f.Name, value)
		}
	})
	return words
}

var plainWord = regexp.MustCompile(`^[\w./:,@+-]+$`)

// shellLine quotes words so that a POSIX shell passes each on as it is.
func shellLine(words []string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
