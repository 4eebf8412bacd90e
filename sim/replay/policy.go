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
	ByHand   // Waggle, told the size of the back end
	Waggle   // with no settings
	Policies // how many there are
)

func (p Policy) String() string {
	return [...]string{"no queue", "FIFO", "EDF", "SRPT", "by hand", "Waggle"}[p]
}

// gates returns the gates among which the policy gets its best, in hindsight.
func (p Policy) gates(b sim.Backend) (gates []*sim.Gate) {
	switch p {
	case NoQueue:
		return []*sim.Gate{nil}
	case ByHand:
		return []*sim.Gate{gateByHand(b)}
	case Waggle:
		return []*sim.Gate{{}}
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

// gateByHand makes cores the level. Workers are the limit too: work that
// overtook would only join the back end's queue.
func gateByHand(b sim.Backend) *sim.Gate {
	g := sim.NewGate(sim.ASETS, b.Capacity)
	if b.Kind == sim.FirstCome {
		g.Limit = b.Capacity
	}
	return g
}
