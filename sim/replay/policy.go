package replay

import (
	"math"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/sim"
)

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
func (p Policy) gates(b capacity.Backend) (gates []*sim.Gate) {
	switch p {
	case NoQueue:
		return []*sim.Gate{nil}
	case ByHand:
		return []*sim.Gate{gateByHand(b)}
	case Waggle:
		return []*sim.Gate{{}}
	default:
	}
	for _, m := range []int{1, 2, 4, 8, 32} {
		level := m * gateByHand(b).Level
		if b.Workers > 0 && level > b.Workers { // any more would only wait in the back end's own queue
			break
		}
		gates = append(gates, sim.NewGate([...]sim.Order{FIFO: sim.FCFS, EDF: sim.EDF, SRPT: sim.SRPT}[p], level))
	}
	return gates
}

// gateByHand makes the back end's size the level. Workers are the limit: work that
// overtook them would only join the back end's queue.
func gateByHand(b capacity.Backend) *sim.Gate {
	return &sim.Gate{Level: int(math.Ceil(b.Size())), Limit: b.Workers}
}
