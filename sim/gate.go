package sim

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/sim/internal/event"
)

// This file makes the calls to the admitter that waggle.Gate makes, in the same
// order. A test plays the same requests through both, and compares each one.

// A Gate is the settings of a simulated gate. Its fields mean what those of
// waggle.Config do, and the zero Gate finds its own level.
type Gate = policy.Config

// An Order is a rule for which waiting request goes next.
type Order = policy.Order

// The orders, as in package waggle.
const (
	ASETS      = policy.ASETS
	EDF        = policy.EDF
	SRPT       = policy.SRPT
	LeastSlack = policy.LeastSlack
	FCFS       = policy.FCFS
)

// NewGate returns the settings that waggle.Config{Order: order, Level: level} stands for.
func NewGate(order Order, level int) *Gate { return &Gate{Order: order, Level: level} }

type seat = policy.Job[event.ID]

type gate struct {
	admitter *policy.Admitter[event.ID] // nil for a replica with no gate
	id       event.ID
	alarm    time.Duration // its key in world.alarms, or Never
}

func newGates(settings []*Gate) []gate {
	gates := make([]gate, len(settings))
	for i, s := range settings {
		if s != nil {
			gates[i] = gate{admitter: policy.NewAdmitter[event.ID](*s), id: event.ID(i), alarm: policy.Never}
		}
	}
	return gates
}

func (w *world) setByHand(c Change) {
	for i := range w.gates {
		g := &w.gates[i]
		if g.admitter == nil {
			continue
		}
		if c.Limit > 0 {
			g.admitter.SetBounds(c.Limit, c.Limit)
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
	if f.seat == nil {
		f.seat = &seat{Owner: id}
	}
	request := policy.Request{Class: w.Classes[f.Class], Target: f.Arrival + f.Within, Deadline: f.deadline()}
	if request.Weight = float64(f.Weight); len(w.Tenants) > 0 {
		request.Tenant = w.Tenants[f.Tenant]
	}
	if f.Unstated {
		request.Target = policy.Never
	}
	g.admitter.Plan(f.seat, request, w.now)
	g.admitter.Arrive(f.seat, w.now)
	switch {
	case f.seat.Running():
		w.start(id)
	case f.seat.Waiting():
		w.setAlarm(g)
	default:
		w.end(id, Refused)
	}
}

func (w *world) leave(g *gate, s *seat, fate Fate) {
	outcome := policy.Void
	switch {
	case s.Waiting():
		g.admitter.Withdraw(s)
	case s.Running() && fate == Served:
		outcome = policy.Finished
	case s.Running():
		outcome = policy.CutOff
	}
	g.admitter.Leave(s, w.now, outcome)
	w.dispatch(g)
}

func (w *world) dispatch(g *gate) {
	if g.admitter.Waiting() == 0 && g.alarm == policy.Never {
		return
	}
	var refused []event.ID
	for s := g.admitter.Next(w.now); s != nil; s = g.admitter.Next(w.now) {
		if s.Running() {
			w.start(s.Owner)
		} else {
			refused = append(refused, s.Owner)
		}
	}
	w.setAlarm(g)
	for _, id := range refused {
		w.end(id, Refused)
	}
}

// setAlarm makes the gate ring no later than it needs to, and not at all once
// nothing waits.
func (w *world) setAlarm(g *gate) {
	at := g.admitter.Wake()
	if at == g.alarm || at > g.alarm && at != policy.Never {
		return
	}
	if g.alarm != policy.Never {
		w.alarms.Remove(g.id)
	}
	if g.alarm = at; at != policy.Never {
		w.alarms.Add(g.id, max(at, w.now))
	}
}

func (w *world) ring(id event.ID) {
	g := &w.gates[id]
	g.alarm = policy.Never
	var expired []event.ID
	for s := g.admitter.Expire(w.now); s != nil; s = g.admitter.Expire(w.now) {
		expired = append(expired, s.Owner)
	}
	w.dispatch(g)
	for _, id := range expired {
		w.end(id, Refused)
	}
}
