package asets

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
	"time"

	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/sim/internal/trial"
)

func run(t *testing.T, adjust func(*Config)) *Result {
	t.Helper()
	c := Published()
	adjust(&c)
	result, err := Run(t.Context(), c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func at(arrival, length, slack float64) transaction {
	return transaction{arrival: arrival * float64(unit), length: time.Duration(length) * unit, slack: slack * float64(unit)}
}

func TestSchedulesWorkedByHand(t *testing.T) {
	update := func(t transaction) transaction { t.update = true; return t }
	elsewhere := func(t transaction) transaction { t.item = 1; return t }
	locking := Config{Updates: 1, Items: 2}
	long, urgent := at(0, 10, 2), at(4, 2, 0)
	for _, tt := range []struct {
		name         string
		config       Config
		transactions []transaction
		want         [Policies]float64 // summed over the transactions
	}{
		{"EDF beats SRPT", Config{}, []transaction{at(0, 4, 0), at(0, 2, 8)}, [...]float64{0, 0, 0, 2, 0}},
		{"SRPT beats EDF", Config{}, []transaction{at(0, 4, 0), at(1, 8, 0), at(2, 2, 6)}, [...]float64{7, 13, 7, 5, 5}},
		{"preemption", Config{}, []transaction{long, urgent}, [...]float64{6, 0, 0, 0, 0}},
		{"hard deadlines", Config{Hard: true}, []transaction{long, urgent}, [...]float64{1, 0, 0, 0, 0}},
		{"readers share", locking, []transaction{long, urgent}, [...]float64{6, 0, 0, 0, 0}},
		{"a writer aborts a reader", locking, []transaction{long, update(urgent)}, [...]float64{6, 4, 4, 4, 4}},
		{"a reader aborts a writer", locking, []transaction{update(long), urgent}, [...]float64{6, 4, 4, 4, 4}},
		{"items do not conflict", locking, []transaction{update(long), elsewhere(update(urgent))}, [...]float64{6, 0, 0, 0, 0}},
	} {
		s := newServer(tt.config, tt.transactions)
		for p, order := range orders {
			if got := s.serve(order, 1, 1) * float64(len(tt.transactions)); math.Abs(got-tt.want[p]) > 1e-9 {
				t.Errorf("%s: %v costs %v, want %v", tt.name, Policy(p), got, tt.want[p])
			}
		}
	}
}

// With no slack, tardiness is the time spent waiting, which is known for M/G/1.
func TestFCFSMatchesPollaczekKhinchine(t *testing.T) {
	var first, second float64
	for length := 1.0; length <= 50; length++ {
		w := 1 / math.Sqrt(length)
		first, second = first+w*length, second+w*length*length
	}
	const load = 0.5
	want := load / (1 - load) * second / (2 * first)
	got := run(t, func(c *Config) {
		c.KMax, c.Utilization, c.Transactions, c.Runs = []float64{0}, []float64{load}, 250_000, 2
	})
	if mean := got.Sweeps[0][0].Cost[FCFS].Mean; math.Abs(mean/want-1) > 0.02 {
		t.Errorf("mean wait %.3f, want %.3f", mean, want)
	}
}

func TestThePapersClaims(t *testing.T) {
	result := run(t, func(c *Config) { c.Runs = 40 })
	var earlier float64
	for _, sweep := range result.Sweeps {
		crossover, ok := sweep.Crossover()
		if !ok || crossover <= earlier {
			t.Errorf("kmax %v: crossover %v (%v) is not right of %v", sweep[0].KMax, crossover, ok, earlier)
		}
		earlier = crossover
		for _, p := range sweep {
			if p.Gain() < -0.001 {
				t.Errorf("ASETS loses at %+v", p)
			}
		}
	}
	crossover, _ := result.Sweeps[2].Crossover()
	if gain := result.Sweeps[2][5].Gain(); math.Abs(crossover-0.6) > 0.05 || math.Abs(gain-0.3) > 0.05 {
		t.Errorf("at kmax 3 the crossover is %.2f and the gain %.2f, want 0.6 and 0.3", crossover, gain)
	}
}

func TestAgreesWithAnIndependentModel(t *testing.T) {
	file, err := os.Open("../../../shared/reference/asets.csv")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("no reference figures")
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	result := run(t, func(c *Config) { c.Runs = 60 })
	for i, row := range rows[1:] {
		point := result.Sweeps[i/10][i%10]
		for p, got := range point.Cost {
			// So few runs leave some cells less sure than the 10% that 1,000 runs meet.
			if want, _ := strconv.ParseFloat(row[2+p], 64); math.Abs(got.Mean-want) > max(0.1*want, 2*got.Margin) {
				t.Errorf("%v at %v: got %+v, want %v", Policy(p), row[:2], got, want)
			}
		}
	}
}

func TestUpdatesLeaveNoLockHeld(t *testing.T) {
	for _, hard := range []bool{false, true} {
		c := Published()
		c.Updates, c.Items, c.Hard = 0.3, 2, hard
		lengths := newZipf(c)
		s := newServer(c, draw(c, lengths, trial.Random(1, 0)))
		first := s.serve(order.LeastSlack, 3, lengths.mean)
		if again := s.serve(order.LeastSlack, 3, lengths.mean); again != first || len(s.locks.holders[0])+len(s.locks.holders[1]) > 0 {
			t.Errorf("hard %v: costs %v and then %v, with holders %v", hard, first, again, s.locks.holders)
		}
	}
}

func TestSameOnAnyNumberOfCores(t *testing.T) {
	few := func(c *Config) { c.Runs, c.Transactions = 9, 100 }
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := run(t, few)
	runtime.GOMAXPROCS(7)
	if !reflect.DeepEqual(one, run(t, few)) {
		t.Error("1 core and 7 differ")
	}
	if reflect.DeepEqual(one.Sweeps, run(t, func(c *Config) { few(c); c.Seed++ }).Sweeps) {
		t.Error("the seed changes nothing")
	}
}

func TestFaultsAreNamed(t *testing.T) {
	_, err := Run(t.Context(), Config{Alpha: math.NaN(), Utilization: []float64{0}, Updates: 2}, nil)
	for _, name := range []string{"min-length", "max-length", "alpha", "kmax", "utilization", "transactions", "runs", "updates", "items"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("error %q does not name %s", err, name)
		}
	}
}
