package suite

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// learnWithin is how many requests a gate has to learn from, before any is judged.
const learnWithin = 1000

// lengthScenarios send all requests to one route, and tell the gate no targets.
func lengthScenarios() (all []scenario) {
	for _, row := range []struct {
		name string
		play play
	}{{"kind in the query", kindInQuery}, {"length by limit", lengthByLimit}, {"nothing predicts", nothingPredicts}} {
		for _, b := range []sim.Backend{cores(2), workers(8, 0), workers(8, 2)} {
			all = append(all, scenario{Lengths, row.name + ", " + b.String(), b, withSlowMix(longBursts(), row.play)})
		}
	}
	return all
}

// noise returns ten keys that say nothing of a request's length. Some change with the
// time, so a careless learner would credit them with what a burst does.
func noise(r *sim.Request, random *rand.Rand) string {
	query := fmt.Sprintf("sid=s%d&_=%d&nonce=n%x&id=%d&page=%d&lang=l%d&v=r%d&tab=%d",
		int(r.Arrival/time.Second)+random.IntN(5), r.Arrival/ms, random.Uint32(), random.IntN(1e6),
		1+int(random.ExpFloat64()*3), int(random.ExpFloat64()*4), r.Arrival/(5*time.Second), random.IntN(2))
	if random.IntN(10) == 0 {
		query += fmt.Sprint("&utm_source=u", random.IntN(20))
	}
	return fmt.Sprint(query, "&", random.Uint32())
}

// playEdited returns the mean tardiness, in seconds, of requests that edit has changed,
// and the share of runs in which a class was split. Every call draws the same numbers.
func (e experiment) playEdited(edit func(r *sim.Request, noise string, draw float64)) (tardiness, split float64) {
	var requests float64
	e.observe = func(o sim.Outcome) {
		if o.Index >= learnWithin {
			requests++
			tardiness += o.Tardiness().Seconds()
		}
	}
	for run := 0; run < e.runs && !e.isStopped(); run++ {
		random := trial.Random(e.seed, run)
		e.edit = func(r *sim.Request) bool {
			r.Unstated = true
			edit(r, noise(r, random), random.Float64())
			return true
		}
		if e.playRun(unset, run).Splits > 0 {
			split++
		}
	}
	return tardiness / max(requests, 1), split / float64(e.runs)
}

func kindInQuery(e experiment) []Check {
	inPath, _ := e.playEdited(func(*sim.Request, string, float64) {})
	got, _ := e.playEdited(func(r *sim.Request, noise string, _ float64) {
		r.Class, r.Features = 0, noise+"&action="+e.traffic.Classes[r.Class].Name
	})
	return []Check{{Measure: Tardiness, Got: got, Bound: 1.25 * inPath, Rival: KindInPath, Against: inPath}}
}

// lengthByLimit draws a limit from 10 to 5,000, evenly on a log scale. The target is
// ten times the length, and at least 100 ms.
func lengthByLimit(e experiment) []Check {
	const least, most, mean = 10, 5000, 15 * ms
	perRow := float64(mean) * math.Log(most/least) / (most - least)
	with := func(tell func(r *sim.Request, query string)) float64 {
		tardiness, _ := e.playEdited(func(r *sim.Request, noise string, draw float64) {
			limit := int(least * math.Pow(most/least, draw))
			r.Class, r.Work = 0, time.Duration(perRow*float64(limit))
			r.Within = max(10*r.Work, 100*ms)
			tell(r, fmt.Sprint(noise, "&limit=", limit))
		})
		return tardiness
	}
	blind := with(func(*sim.Request, string) {})
	told := with(func(r *sim.Request, _ string) { r.Length = r.Work })
	// A level is harder to find from one class of all lengths, so the rival may also have a class for each power of two.
	for len(e.traffic.Classes) < bits.Len(most) {
		e.traffic.Classes = append(e.traffic.Classes, sim.Class{Name: fmt.Sprint(len(e.traffic.Classes))})
	}
	told = min(told, with(func(r *sim.Request, _ string) {
		r.Length, r.Class = r.Work, int32(math.Log2(float64(r.Work)/perRow))
	}))
	got := with(func(r *sim.Request, query string) { r.Features = query })
	return []Check{{Measure: Tardiness, Got: got, Bound: told + 0.2*max(blind-told, 0), Rival: ToldLengths, Against: told}}
}

func nothingPredicts(e experiment) []Check {
	blind, _ := e.playEdited(func(r *sim.Request, _ string, _ float64) { r.Class = 0 })
	got, split := e.playEdited(func(r *sim.Request, noise string, _ float64) { r.Class, r.Features = 0, noise })
	return []Check{
		{Measure: Tardiness, Got: got, Bound: 1.01 * blind, Rival: NoFeatures, Against: blind},
		{Measure: SplitRuns, Got: split, Bound: 0.01},
	}
}
