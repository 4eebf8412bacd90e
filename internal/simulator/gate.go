package simulator

import (
	"slices"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/event"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
)

// A simulated gate runs the admitter that waggle.Gate runs. A test plays the same
// requests through both, and compares each one.

// A Gate is the settings of a simulated gate. Its fields mean what those of
// waggle.Config do, and the zero Gate finds its own level.
type Gate = admit.Config

type job = admit.Job[event.ID]

// A gate is its admitter's [admit.Driver].
type gate struct {
	world    *world
	admitter *admit.Admitter[event.ID] // nil for a replica with no gate
	id       event.ID
	refused  []event.ID // in the present dispatch
}

func (w *world) addGates(settings []*Gate) {
	w.gates = make([]gate, len(settings))
	for i, s := range settings {
		if g := &w.gates[i]; s != nil {
			g.world, g.id, g.admitter = w, event.ID(i), admit.New(*s, g)
			g.admitter.Lengths.OnSplit = func(string, []string) { w.result.Splits++ }
		}
	}
}

func (g *gate) Offer(j *job) {
	g.admitter.Start(j, g.world.now)
	g.world.start(j.Owner)
}

func (g *gate) Refused(j *job, _ admit.Refusal) { g.refused = append(g.refused, j.Owner) }

func (g *gate) SetAlarm(at time.Duration) {
	w := g.world
	if w.alarms.Has(g.id) {
		w.alarms.Remove(g.id)
	}
	if at != policy.Never {
		w.alarms.Add(g.id, max(at, w.now))
	}
}

func (g *gate) Decided(capacity.Decision) { g.world.result.Decisions++ }

// report adds what the first gate has learned to the result.
func (w *world) report() {
	first := slices.IndexFunc(w.gates, func(g gate) bool { return g.admitter != nil })
	if first < 0 {
		return
	}
	w.result.FittedSize = w.gates[first].admitter.Backend().Size()
	known := map[string]Learned{}
	for _, c := range w.gates[first].admitter.Lengths.All() {
		known[c.Name()] = Learned{c.SplitBy(), length.Unpredictable(c.Samples(), c.Miss())}
	}
	learned := make([]Learned, len(w.Classes))
	for i, name := range w.Classes {
		learned[i] = known[name[:min(len(name), policy.MaxClassName)]]
	}
	w.result.Learned = learned
}

func (w *world) setByHand(c Change) {
	for i := range w.gates {
		g := &w.gates[i]
		if g.admitter == nil {
			continue
		}
		if c.Limit > 0 {
			g.admitter.SetLimit(c.Limit)
		}
		if c.Level > 0 {
			g.admitter.SetLevel(c.Level)
		}
		w.dispatch(g)
	}
}

func (w *world) gateOf(f *flight) *gate {
	if len(w.gates) == 0 || w.gates[f.Replica].admitter == nil {
		return nil
	}
	return &w.gates[f.Replica]
}

func (w *world) enter(g *gate, id event.ID) {
	f := &w.flights[id]
	if f.job == nil {
		f.job = &job{Owner: id}
	}
	request := admit.Request{Class: w.Classes[f.Class], Features: f.Features, Length: f.Length, Target: f.Arrival + f.Within, Deadline: f.deadline()}
	if request.Weight = float64(f.Weight); len(w.Tenants) > 0 {
		request.Tenant = w.Tenants[f.Tenant]
	}
	if f.Unstated {
		request.Target = policy.Never
	}
	g.admitter.Plan(f.job, request, w.now)
	g.admitter.Arrive(f.job, w.now)
	switch {
	case f.job.Running():
		w.start(id)
	case !f.job.Waiting():
		w.end(id, Refused)
	}
}

func (w *world) leave(g *gate, j *job, fate Fate) {
	outcome := policy.Void
	switch {
	case j.Waiting():
		g.admitter.Withdraw(j)
	case j.Running() && fate == Served:
		outcome = policy.Finished
	case j.Running():
		outcome = policy.CutOff
	}
	g.admitter.Leave(j, w.now, outcome)
	w.dispatch(g)
}

func (w *world) dispatch(g *gate) {
	g.admitter.Dispatch(w.now)
	w.endRefused(g)
}

func (w *world) ring(id event.ID) {
	w.gates[id].admitter.Ring(w.now)
	w.endRefused(&w.gates[id])
}

// endRefused comes after a dispatch, since ending a request starts another.
func (w *world) endRefused(g *gate) {
	refused := g.refused
	g.refused = nil
	for _, id := range refused {
		w.end(id, Refused)
	}
}
