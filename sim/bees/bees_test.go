package bees

import (
	"encoding/csv"
	"errors"
	"io/fs"
	"math"
	"os"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/waggle/waggle/sim/internal/trial"
)

func run(t *testing.T, s Setting, adjust func(*Config)) *Result {
	t.Helper()
	c := Published()
	c.Settings, c.Runs = []Setting{s}, 1
	adjust(&c)
	result, err := Run(t.Context(), c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestClosedForms(t *testing.T) {
	const gap = 0.3
	for _, tt := range []struct {
		name    string
		setting Setting
		workers int
		want    float64
	}{
		{"two M/M/1 queues", Setting{Load: 1, CV: 1}, 2, 2 * (gap / 2) / (1 - 0.5)},
		// With workers to spare, only the processor is a queue, whatever the spread.
		{"processor sharing", Setting{Load: 1, R: 0.5, CV: 1.5}, 40, gap/2/(1-0.5) + gap/2},
	} {
		c := Published()
		c.Workers = tt.workers
		c.Requests = 500_000
		got := newTandem(c, tt.setting, c.Workload(tt.setting, 1, 0), fixed{split: evenSplit(tt.workers)}).meanSojourn()
		if math.Abs(got/tt.want-1) > 0.02 {
			t.Errorf("%s: sojourn %.4f, want %.4f", tt.name, got, tt.want)
		}
	}
}

func TestGammaHasItsSpread(t *testing.T) {
	var sizes []float64
	for _, r := range draw(500_000, 1, 6, trial.Random(1, 0)) {
		sizes = append(sizes, r.size[:]...)
	}
	if mean, deviation := stat.MeanStdDev(sizes, nil); math.Abs(mean-1) > 0.03 || math.Abs(deviation-6) > 0.2 {
		t.Errorf("mean %.3f and deviation %.3f, want 1 and 6", mean, deviation)
	}
}

func TestAgreesWithAnIndependentModel(t *testing.T) {
	file, err := os.Open("../../../shared/reference/honeybee.csv")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("no reference figures")
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	result := run(t, Setting{Load: 4.4, CV: 1}, func(c *Config) { c.Requests = 100_000 })
	tolerance := map[Allocation]float64{EvenSplit: 0.03, BestSplit: 0.03, Dance: 0.1, SharedPool: 0.03}
	for i, point := range result.Sweeps[0].Points {
		for column, a := range []Allocation{EvenSplit, BestSplit, Dance, SharedPool} {
			want, _ := strconv.ParseFloat(rows[1+i][2+column], 64)
			if got := point.Sojourn[a].Mean; math.Abs(got/want-1) > tolerance[a] {
				t.Errorf("%s at p = %s: got %.3f, want %v", a.Name, rows[1+i][1], got, want)
			}
		}
	}
}

func TestTheDanceCollapsesUnderHighLoad(t *testing.T) {
	result := run(t, Setting{Load: 8, CV: 1}, func(c *Config) { c.P, c.Flip, c.Requests = []float64{2}, 0, 20_000 })
	p := result.Sweeps[0].Points[0]
	if p.Best != [2]int{3, 7} && p.Best != [2]int{4, 6} || p.Sojourn[Dance].Mean < 20*p.Sojourn[BestSplit].Mean {
		t.Errorf("got %+v", p)
	}
}

func TestTheDefaultIsAsFastAsOneSharedPool(t *testing.T) {
	for _, s := range []Setting{{Load: 4.4, CV: 1}, {Load: 8, CV: 1}, {Load: 8, CV: 3}} {
		for _, p := range run(t, s, func(c *Config) { c.P, c.Requests = []float64{0.1, 1, 10}, 20_000 }).Sweeps[0].Points {
			ours := p.Sojourn[Default].Mean
			if ours > 1.1*p.Sojourn[SharedPool].Mean || p.P == 0 && s.Load == 8 && s.CV == 1 && ours > p.Sojourn[BestSplit].Mean/10 {
				t.Errorf("%+v: %+v", s, p)
			}
		}
	}
}

func TestTheSplitFollowsTheLoad(t *testing.T) {
	timeline := run(t, Setting{Load: 4.4, CV: 1}, func(c *Config) { c.Requests = 1 }).Timeline
	settled := func(phase int) float64 { return timeline[(phase+1)*momentsPerPhase-1].Mean.Mean }
	if settled(1) < settled(0)+1 || settled(2) > settled(0)-1 || math.Abs(settled(3)-settled(0)) > 0.5 {
		t.Errorf("first stage's workers at p = 1, 1/4, 4, 1: %v, %v, %v, %v", settled(0), settled(1), settled(2), settled(3))
	}
}

func TestSameOnAnyNumberOfCores(t *testing.T) {
	few, gamma := func(c *Config) { c.Runs, c.Requests = 3, 500 }, Published().Settings[1]
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := run(t, gamma, few)
	runtime.GOMAXPROCS(7)
	if !reflect.DeepEqual(one, run(t, gamma, few)) {
		t.Error("1 core and 7 differ")
	}
}

func TestFaultsAreNamed(t *testing.T) {
	_, err := Run(t.Context(), Config{Settings: []Setting{{R: 2}}, Flip: -1}, nil)
	for _, name := range []string{"p needs", "flip", "gap", "workers", "processors", "requests", "runs", "Tm", "load", "r must be from 0 to 1", "cv"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("error %q does not name %s", err, name)
		}
	}
}
