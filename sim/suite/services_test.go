//go:build !race

package suite

import (
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// A service that fails by itself would hide a gate's refusals.
func TestServicesSurviveWithNoQueue(t *testing.T) {
	t.Parallel()
	for _, s := range services() {
		e := experiment{runs: 1, seed: 1}
		s.set(&e, false, true)
		if r := e.play(nil); r.Requests < 1000 || failures(r.Tally) > 0.002 {
			t.Errorf("%s: %.2f%% of %d requests fail", s.name, 100*failures(r.Tally), r.Requests)
		}
	}
}

func TestEachKindOfHarmIsCaught(t *testing.T) {
	t.Parallel()
	e := experiment{runs: 1, seed: 1}
	all := services()
	all[slices.IndexFunc(all, func(s service) bool { return s.name == "cold cache" })].set(&e, false, true)
	ungated := e.watch(nil)
	for gate, met := range map[*sim.Gate]bool{{Level: 10_000}: true, {Order: sim.FCFS, Level: 4, Limit: 4, MaxWait: time.Second}: false} {
		checks := e.unharmed(e.watch(gate), ungated)
		if len(checks) != 4 || slices.ContainsFunc(checks, func(c Check) bool { return c.Met() != met }) {
			t.Errorf("at level %d: %+v", gate.Level, checks)
		}
	}
}

func TestSlowMixJustFillsEachBackEnd(t *testing.T) {
	t.Parallel()
	for _, b := range []sim.Backend{cores(2), workers(8, 2), {Kind: sim.Batching, Capacity: 32, Overhead: 20 * ms}} {
		e := experiment{backend: b, traffic: sim.Traffic{Classes: slowMix(b), Phases: steady(2), Duration: 200 * time.Second}, runs: 1}
		var last time.Duration
		e.observe = func(o sim.Outcome) { last = o.Ended }
		if e.play(nil); last < 370*time.Second || last > 430*time.Second {
			t.Errorf("%v: 200 s at load 2 took %v", b, last)
		}
	}
}
