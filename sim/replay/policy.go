package replay

import "github.com/waggle/waggle/sim"

// A Policy is one of the things that a replay puts before the back end.
type Policy int

// The policies, in the order of every result.
const (
	NoQueue Policy = iota
	FIFO
	EDF
	SRPT
	Waggle
	Policies // how many there are
)

func (p Policy) String() string { return [...]string{"no queue", "FIFO", "EDF", "SRPT", "Waggle"}[p] }

// gates returns the gates among which the policy gets its best, in hindsight.
func (p Policy) gates(b sim.Backend) (gates []*sim.Gate) {
	switch p {
	case NoQueue:
		return []*sim.Gate{nil}
	case Waggle:
		return []*sim.Gate{waggleGate(b)}
	default:
	}
	multiples := []int{1, 2, 4, 8, 32}
	if b.Kind == sim.FirstCome {
		multiples = multiples[:1] // any more would only wait in the back end's own queue
	}
	for _, m := range multiples {
		gates = append(gates, sim.NewGate([...]sim.Order{FIFO: sim.FCFS, EDF: sim.EDF, SRPT: sim.SRPT}[p], m*b.Capacity))
	}
	return gates
}

// waggleGate is Waggle as one would set it by hand. Cores are its level. Workers
// are its limit too: work that overtook would only join the back end's queue.
func waggleGate(b sim.Backend) *sim.Gate {
	g := sim.NewGate(sim.ASETS, b.Capacity)
	if b.Kind == sim.FirstCome {
		g.Limit = b.Capacity
	}
	return g
}
