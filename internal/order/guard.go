package order

import "time"

const (
	// StarvingAfter is how far past its target a job counts as starving.
	StarvingAfter = time.Second
	// starvingShare is the part of all service that starving jobs earn: about 7%.
	starvingShare = 14
	// turn is the service that GivesTurn counts for each choice. Any length would do.
	turn = starvingShare * time.Millisecond
)

// Starving reports whether the job is so far past its target that a Guard should serve it.
func (j *Job[T]) Starving(now time.Duration) bool { return j.Target < now-StarvingAfter }

// A Guard keeps endless short work from starving long work. While some job
// starves, all service earns credit, and the job goes next once that covers its
// length. The zero Guard has no credit.
type Guard struct{ credit time.Duration }

// Earn takes in some service, and whether a job starves as it ends.
func (g *Guard) Earn(served time.Duration, starving bool) {
	if starving {
		g.credit += served / starvingShare
	} else {
		g.credit = 0
	}
}

func (g *Guard) affords(length time.Duration) bool { return g.credit >= length }

// spend pays for a job of the given length, and reports whether it could.
func (g *Guard) spend(length time.Duration) bool {
	if !g.affords(length) {
		return false
	}
	g.credit -= length
	return true
}

// GivesTurn is for a caller that hands out turns and does not time them. It
// counts one, and reports whether that one should go to a starving job, if there is any.
func (g *Guard) GivesTurn() bool {
	g.Earn(turn, true)
	return g.spend(turn)
}
