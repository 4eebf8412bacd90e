package forecast

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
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
func (u *uncrowded) borrowFromCalm(log *Log, p *partition, fit Fit) {
	crowd, capacity := crowds(log), fit.Backend.Size()
	classes := make([][]int32, len(p.parts))
	for i, r := range log.Requests {
		if !fit.Unslowed[r.Class] {
			classes[p.group(i)] = append(classes[p.group(i)], int32(i))
		}
	}
	var source rand.PCG
	random := rand.New(&source)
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
				source.Seed(uint64(id), uint64(id)) // so that the names of the classes make no difference
				lender = class[random.IntN(kept)]
				u.borrowed++
			}
			u.work[id] = log.duration(log.Requests[lender])
			u.lendersCrowd += float64(crowd[lender]) / capacity
		}
	}
}

// blurredWorkers returns how many first-come workers a log that fits so many cores has, or zero.
// Their queue adds about the same time to short and long requests, where shared cores multiply
// it. While it stands, each second ends as many seconds of work as there are workers.
func blurredWorkers(log *Log, p *partition, cores float64) int {
	crowd := crowds(log)
	alone := make([]moments, len(p.parts)) // of log length and length
	for i, r := range log.Requests {
		if length := float64(log.duration(r)); float64(crowd[i]) < cores {
			alone[p.group(i)].add(math.Log(length), length)
		}
	}
	type second struct{ work, took float64 }
	var crowded moments
	seconds := map[time.Duration]second{}
	for i, r := range log.Requests {
		a, at, took := alone[p.group(i)], log.end(r)/time.Second, float64(log.duration(r))
		if seconds[at] = (second{seconds[at].work + a.y, seconds[at].took + took}); float64(crowd[i]) > 2*cores && a.n > 0 {
			crowded.add(a.x, math.Log(took/float64(crowd[i])))
		}
	}
	if crowded.xy >= crowded.xx/2 {
		return 0
	}
	full := []float64{cores}
	for _, s := range seconds {
		if s.took > 3*s.work {
			full = append(full, s.work/float64(time.Second))
		}
	}
	slices.Sort(full)
	return max(int(math.Round(full[len(full)/2])), 1)
}
