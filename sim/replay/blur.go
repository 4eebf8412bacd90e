package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/sim/internal/trial"
)

// Whole-second stamps do not say which requests overlapped. On shared cores that
// matters little, as neighbours slow alike. But behind first-come workers a short
// request's duration may be nearly all waiting, and the wait cannot be worked
// out. The stamps do say how crowded each second was. So requests from calm
// seconds keep their durations, and the others borrow from them.

const (
	// calm is the share of capacity under which hardly anything waits.
	calm = 0.4
	// leastCalmShare of each class is kept, the calmest first, however crowded.
	leastCalmShare = 0.1
	// leastCalmRequests is how many are kept at the least.
	leastCalmRequests = 30
)

func blurred(log *Log) bool { return log.Resolution > policy.MinAllowance }

// crowds estimates, for each request, how many others were in progress: by
// Little's law, from those that began within a step of it.
func crowds(log *Log) []float32 {
	crowd := make([]float32, len(log.Requests))
	var near time.Duration // the durations of log.Requests[from:to]
	from, to := 0, 0
	for i, r := range log.Requests {
		for ; to < len(log.Requests) && log.Requests[to].Start <= r.Start+log.Resolution; to++ {
			near += log.Requests[to].Duration
		}
		for ; log.Requests[from].Start < r.Start-log.Resolution; from++ {
			near -= log.Requests[from].Duration
		}
		crowd[i] = float32(near-r.Duration) / float32(2*log.Resolution)
	}
	return crowd
}

// borrowFromCalm redoes the work of every class, or part of one, that is shorter than the stamps' step.
func (u *uncrowded) borrowFromCalm(log *Log, capacity int) {
	crowd := crowds(log)
	classes := make([][]int32, len(u.parts))
	for i := range log.Requests {
		classes[u.group(i)] = append(classes[u.group(i)], int32(i))
	}
	random := trial.Random(0, 0)
	u.jumped = 0 // the order of starts is not known
	for _, class := range classes {
		if len(class) == 0 {
			continue
		}
		slices.SortStableFunc(class, func(a, b int32) int { return cmp.Compare(crowd[a], crowd[b]) })
		kept := min(max(int(leastCalmShare*float64(len(class))), leastCalmRequests), len(class))
		for kept < len(class) && crowd[class[kept]] <= calm*float32(capacity) {
			kept++
		}
		var sum time.Duration
		for _, id := range class[:kept] {
			sum += log.Requests[id].Duration
		}
		if sum/time.Duration(kept) > log.Resolution {
			continue
		}
		for i, id := range class {
			lender := id
			if i >= kept {
				lender = class[random.IntN(kept)]
				u.borrowed++
			}
			u.work[id] = duration(log, log.Requests[lender])
			u.lendersCrowd += float64(crowd[lender]) / float64(capacity)
		}
	}
}
