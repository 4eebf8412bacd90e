package suite

import (
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
)

// A class needs this many requests with no queue to have a mean, or a p99.
const enoughForMean, enoughForP99 = 30, 100

// A side is what one side of a comparison saw.
type side struct {
	sim.Result
	classes []latencies
}

type latencies struct {
	count     int
	sum       float64 // in seconds
	slowest   time.Duration
	bystander bool
	all       []time.Duration // of a bystander
}

func (l *latencies) mean() float64 { return l.sum / float64(max(l.count, 1)) }

func (l *latencies) p99() float64 {
	if len(l.all) == 0 {
		return 0
	}
	slices.Sort(l.all)
	return l.all[(len(l.all)-1)*99/100].Seconds()
}

// watch plays the experiment, and keeps each class's latencies.
func (e experiment) watch(gate *sim.Gate) side {
	classes := make([]latencies, len(e.traffic.Classes))
	for i, c := range e.traffic.Classes {
		classes[i].bystander = slices.Contains(e.bystanders, c.Name)
	}
	e.observe = func(o sim.Outcome) {
		l, took := &classes[o.Class], o.Ended-o.Arrival
		l.slowest = max(l.slowest, took)
		if e.alone && o.Replica != 0 {
			return
		}
		l.count++
		l.sum += float64(took) / float64(time.Second)
		if l.bystander {
			l.all = append(l.all, took)
		}
	}
	return side{e.play(gate), classes}
}

func failures(t sim.Tally) float64 {
	return float64(t.Refused+t.TimedOut) / float64(max(t.Requests, 1))
}

// unharmed returns what a service's users would ask of a gate that they had
// not noticed. Of the classes, and of the bystanders, it names the worst.
func (e experiment) unharmed(gated, ungated side) []Check {
	check := func(m Measure, got, against, factor, margin float64) Check {
		return Check{Measure: m, Got: got, Bound: factor*against + margin, Rival: NoQueue, Against: against}
	}
	checks := []Check{
		check(Failures, failures(gated.Tally), failures(ungated.Tally), 1, 0.001),
		check(Latency, gated.MeanResponse().Seconds(), ungated.MeanResponse().Seconds(), 1.25, 0),
	}
	var class, bystander Check
	keepWorst := func(worst *Check, c Check, i int) {
		if c.Class = e.traffic.Classes[i].Name; worst.Measure == "" || c.Got*worst.Bound > worst.Got*c.Bound {
			*worst = c
		}
	}
	for i := range ungated.classes {
		ours, theirs := &gated.classes[i], &ungated.classes[i]
		if theirs.count >= enoughForMean {
			keepWorst(&class, check(ClassLatency, ours.mean(), theirs.mean(), 3, 0), i)
		}
		if len(theirs.all) >= enoughForP99 {
			keepWorst(&bystander, check(BystanderP99, ours.p99(), theirs.p99(), 1.1, Negligible.Seconds()), i)
		}
	}
	return slices.DeleteFunc(append(checks, class, bystander), func(c Check) bool { return c.Measure == "" })
}

// nameTenants has the requests name five equal tenants.
func (e *experiment) nameTenants() {
	e.tenants = []string{"a", "b", "c", "d", "e"}
	e.traffic.Tenants = len(e.tenants)
}
