// Apps measures waggle proxy and its peers in front of real applications:
//
//	go run -C bench ./apps --app redmine          # bursts, on every side
//	go run -C bench ./apps --app wordpress --loads 0.3,0.55,0.8
//	go run -C bench ./apps --app gitea --tune     # find HAProxy's best setting
//	go run -C bench ./apps --app gitea --learn 2000
//	go run -C bench ./apps --app gitea --verdict --duration 2m --seeds 1
//
// It starts the application on loopback in a scratch directory, and names any
// packages that are missing. The tables go to standard output.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var apps = map[string]app{"gitea": gitea, "redmine": redmine, "wordpress": wordpress}

type options struct {
	app                       app
	seeds                     []uint64
	loads                     []shape
	sides                     []string
	builds                    []build
	duration, measure         time.Duration
	warm                      time.Duration
	maxconn, learn            int
	tune, verdict, kinds, csv bool
	out, cache, calibrate     string
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, o)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "apps:", err)
		os.Exit(1)
	}
}

func parse(args []string) (o options, err error) {
	f := flag.NewFlagSet("apps", flag.ContinueOnError)
	name := f.String("app", "", "redmine, wordpress or gitea")
	seeds := f.String("seeds", "1,2,3", "the traffic's seeds, with a run for each")
	loads := f.String("loads", "bursts", "bursts, or steady shares of capacity, as in bursts,0.3,0.8")
	sides := f.String("sides", strings.Join(sideNames, ","), "what to put in front")
	f.Func("waggle", "a waggle program, as `[label=]path`; repeat it to compare builds (default: build the checkout)", func(s string) error {
		b, err := parseBuild(s)
		o.builds = append(o.builds, b)
		return err
	})
	f.DurationVar(&o.duration, "duration", 40*time.Second, "the length of a run")
	f.DurationVar(&o.measure, "measure", 15*time.Second, "how long to warm the application, to time its kinds, and to measure its capacity, each")
	f.DurationVar(&o.warm, "warm", 0, "give Waggle an unmeasured run of this length first, on other traffic of the same load")
	f.IntVar(&o.maxconn, "maxconn", 0, "HAProxy's maxconn (default: the best that --tune found)")
	f.BoolVar(&o.tune, "tune", false, "search for HAProxy's best setting, and keep it as the default")
	f.IntVar(&o.learn, "learn", 0, "only compare learned classes with those by hand, on `N` requests of the first seed")
	f.BoolVar(&o.verdict, "verdict", false, "only set what shadow mode and a replay predict beside a run with Waggle on")
	f.BoolVar(&o.kinds, "kinds", false, "also report each kind of request")
	f.BoolVar(&o.csv, "csv", false, "write each run's requests as CSV in the scratch directory")
	f.StringVar(&o.out, "out", "", "the `directory` in which to make the scratch directory (default: the temporary one)")
	f.StringVar(&o.cache, "cache", "", "the `directory` for seeded state and HAProxy's settings (default: in the user's cache)")
	f.StringVar(&o.calibrate, "calibration", "", "take unloaded times and capacity from this `file`, or write them to it if it is missing")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	var known bool
	if o.app, known = apps[*name]; !known || f.NArg() > 0 {
		return o, errors.New("want --app redmine, wordpress or gitea, and only flags")
	}
	if o.duration <= 0 || o.measure <= 0 || o.warm < 0 || o.maxconn < 0 || o.learn < 0 {
		return o, errors.New("--duration and --measure must be positive, and --warm, --maxconn and --learn not negative")
	}
	if o.cache == "" {
		if o.cache, err = os.UserCacheDir(); err != nil {
			return o, err
		}
		o.cache = filepath.Join(o.cache, "waggle-bench")
	}
	o.cache = filepath.Join(o.cache, o.app.name)
	var errs [3]error
	o.seeds, errs[0] = list("--seeds", *seeds, func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) })
	o.loads, errs[1] = list("--loads", *loads, parseShape)
	o.sides, errs[2] = list("--sides", *sides, parseSide)
	if o.tune {
		o.sides = []string{"haproxy"}
	} else if o.learn > 0 {
		o.sides = nil
	} else if o.verdict {
		o.sides = []string{"targets"}
	}
	return o, errors.Join(errs[:]...)
}

func list[T any](name, text string, parse func(string) (T, error)) ([]T, error) {
	var values []T
	for field := range strings.SplitSeq(text, ",") {
		v, err := parse(strings.TrimSpace(field))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values = append(values, v)
	}
	return values, nil
}

func run(ctx context.Context, o options) error {
	if err := require(append(o.app.needs, sideNeeds(o.sides)...)); err != nil {
		return err
	}
	l, err := newLab(o.out, o.app.name)
	if err != nil {
		return err
	}
	defer l.close()
	log.Println("logs are in", l.dir)
	if o.builds, err = l.builds(ctx, o); err != nil {
		return err
	}
	s, err := l.open(ctx, o.app, o.cache)
	if err != nil {
		return err
	}
	b := bench{options: o, lab: l, site: s}
	if b.calibration, err = s.calibrated(ctx, o.calibrate, o.measure); err != nil {
		return err
	}
	if o.learn > 0 {
		return s.dice(o.seeds[0], measuring).compareClasses(ctx, os.Stdout, o.learn)
	}
	printCalibration(os.Stdout, o.app, b.calibration)
	if o.verdict {
		return b.checkVerdicts(ctx, os.Stdout)
	}
	setting, err := savedSetting(o.cache, o.maxconn)
	if err != nil {
		return err
	}
	if o.tune {
		return b.search(ctx, setting)
	}
	results, err := b.compare(ctx, b.chosenSides(setting))
	printResults(os.Stdout, results, o.kinds)
	return err
}
