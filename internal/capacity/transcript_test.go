package capacity_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
)

var rewrite = flag.Bool("rewrite", false, "write the transcripts' results again")

// A backend serves its oldest jobs, up to its workers, and they share its cores. Zero is no bound.
type backend struct {
	estimator      *capacity.Estimator
	random         *rand.Rand
	now            time.Duration
	cores, workers int
	classes        map[string]*class
	jobs           []*job
}

type class struct {
	baseline  capacity.Baseline
	length    time.Duration
	elsewhere bool // it needs neither a worker nor a core
}

type job struct {
	run   capacity.Run
	class *class
	left  float64
}

func newBackend() *backend {
	return &backend{
		estimator: capacity.New(capacity.Config{OnDecision: func(capacity.Decision) {}}),
		random:    rand.New(rand.NewPCG(1, 1)), classes: map[string]*class{},
	}
}

// step runs the back end until a job ends.
func (b *backend) step() {
	var served []*job
	busy := 0
	for _, j := range b.jobs {
		if j.class.elsewhere {
			served = append(served, j)
		} else if b.workers == 0 || busy < b.workers {
			served, busy = append(served, j), busy+1
		}
	}
	needs := func(j *job) float64 { // time for each unit of work
		if j.class.elsewhere || b.cores == 0 {
			return 1
		}
		return max(float64(busy)/float64(b.cores), 1)
	}
	first := slices.MinFunc(served, func(j, k *job) int { return int(j.left*needs(j) - k.left*needs(k)) })
	elapsed := first.left * needs(first)
	for _, j := range served {
		j.left -= elapsed / needs(j)
	}
	b.now += time.Duration(elapsed)
	b.jobs = slices.DeleteFunc(b.jobs, func(j *job) bool { return j == first })
	b.estimator.End(&first.run, policy.Finished, false, b.now)
}

// run keeps so many jobs of each named class in the back end, whatever the budget says.
func (b *backend) run(span time.Duration, crowds []string) {
	for until := b.now + span; b.now < until; b.step() {
		for _, crowd := range crowds {
			var n int
			var name string
			_, _ = fmt.Sscanf(crowd, "%d %s", &n, &name)
			c := b.classes[name]
			for _, j := range b.jobs {
				if j.class == c {
					n--
				}
			}
			for range n {
				j := &job{class: c, left: float64(c.length) * math.Exp(0.5*b.random.NormFloat64())}
				b.jobs = append(b.jobs, j)
				b.estimator.Start(&j.run, &c.baseline, c.length, b.now)
			}
		}
	}
}

func (b *backend) String() string {
	budget := b.estimator.Budget()
	text := "nothing is held"
	if budget.Level > 0 {
		text = fmt.Sprintf("level %d for %s", budget.Level, watch.Backend(budget.Backend))
	}
	for name, c := range b.classes {
		if c.baseline.Exempt() {
			text += ", " + name + " is exempt"
		}
	}
	return text
}

// Each file in testdata is a script. A line that runs the back end has the budget that results after "=>".
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		want, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		b := newBackend()
		var got strings.Builder
		for line := range strings.Lines(string(want)) {
			command, _, _ := strings.Cut(strings.TrimSpace(line), " => ")
			verb, rest, _ := strings.Cut(command, " ")
			switch words := strings.Fields(rest); verb {
			case "backend":
				_, err = fmt.Sscanf(rest, "cores=%d workers=%d", &b.cores, &b.workers)
			case "class":
				if b.classes[words[0]] == nil {
					b.classes[words[0]] = &class{elsewhere: len(words) > 2}
				}
				b.classes[words[0]].length, err = time.ParseDuration(words[1])
			case "run":
				span, crowds, _ := strings.Cut(rest, " with ")
				var d time.Duration
				d, err = time.ParseDuration(span)
				b.run(d, strings.Split(crowds, ", "))
				command += " => " + b.String()
			}
			if err != nil {
				t.Fatalf("%s: %s: %v", path, command, err)
			}
			got.WriteString(command + "\n")
		}
		if *rewrite {
			err = os.WriteFile(path, []byte(got.String()), 0o600)
		}
		if err != nil || !*rewrite && got.String() != strings.ReplaceAll(string(want), "\r\n", "\n") {
			t.Errorf("%s (%v) now reads:\n%s", path, err, &got)
		}
	}
}
