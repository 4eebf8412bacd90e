package forecast

import (
	"cmp"
	"math"
	"slices"

	"github.com/waggle/waggle/internal/capacity"
)

// A gate judges its models one request at a time, forgets, and of those about equally
// likely takes the most generous. A forecast needs the likeliest. So the gate says whether
// there is contention and about what size, and the whole log then settles the size.

const (
	// fitRequests is how many requests, the busiest in a row, settle the size.
	fitRequests = 1 << 15
	// proof and doubt are the logs of the odds at which a model is disproved, and at which one is preferred.
	proof, doubt = 8, 2
	// strays is the share of requests that a right model may still fail to describe.
	strays = 0.05
	// firstVariance is a guess at the variance of log length, which counts as two requests.
	firstVariance = 0.25
	// leastVariance keeps a class that never varies from outweighing all others.
	leastVariance = 0.02
	// briefest is the least that a request counts as taking, in nanoseconds.
	briefest = 50e3
	// misfit is how much likelier, for each request, a back end must be for the given one to be doubted.
	misfit = 0.1
)

// A Fit is the back end that a log is played on.
type Fit struct {
	// Backend is zero if no crowd was shown to slow the requests, and no size was given.
	Backend capacity.Backend
	// Unslowed says of each class that the crowd does not slow it, so that it uses none of the back end.
	Unslowed []bool
	// Likelier is a back end that fits much better than the one that was given, or zero.
	Likelier capacity.Backend
}

// A fitter scores back ends on one stretch of a log.
type fitter struct {
	log      Log
	steps    []step
	groups   []int32 // by request
	spreads  []spread
	free     []float64 // the density of each request's duration under no contention
	unslowed []bool
	scores   map[capacity.Backend]float64
}

// fit finds the back end. What is not zero in given is taken as it is.
func fit(log *Log, p *partition, given capacity.Backend) Fit {
	if blurred(log) && given.Size() > 0 {
		return Fit{Backend: normal(given), Unslowed: make([]bool, len(log.Classes))}
	}
	proposals, unslowed := propose(log, p)
	if blurred(log) { // a queue adds little to long requests, and such stamps do not show that they were in it
		clear(unslowed)
	}
	if proposals == nil && given.Size() == 0 {
		return Fit{Unslowed: unslowed}
	}
	f := newFitter(log, p, unslowed)
	found := f.best(proposals, capacity.Backend{})
	if found.Size() > 0 && !blurred(log) && f.dropUnslowed(found) {
		found = f.best([]capacity.Backend{found}, capacity.Backend{})
	}
	if f.score(found) < proof {
		found = capacity.Backend{}
		clear(unslowed)
		clear(f.scores)
	}
	if given.Size() == 0 {
		if blurred(log) && found.Cores > 0 {
			if workers := blurredWorkers(log, p, found.Cores); workers > 0 {
				found = capacity.Backend{Workers: workers}
			}
		}
		return Fit{Backend: found, Unslowed: unslowed}
	}
	result := Fit{Backend: f.best([]capacity.Backend{given, found}, given), Unslowed: unslowed}
	if f.score(found) > f.score(result.Backend)+proof+misfit*float64(len(f.free)) {
		result.Likelier = found
	}
	return result
}

func newFitter(log *Log, p *partition, unslowed []bool) *fitter {
	from, to := log.busiest(fitRequests)
	f := &fitter{log: *log, spreads: make([]spread, len(p.parts)), unslowed: unslowed, scores: map[capacity.Backend]float64{}}
	f.log.Requests = log.Requests[from:to]
	f.steps = slices.Collect(f.log.steps())
	for i := from; i < to; i++ {
		f.groups = append(f.groups, p.group(i))
	}
	f.free = f.likelihoods(capacity.Backend{})
	return f
}

// normal leaves out cores that the workers cannot fill.
func normal(b capacity.Backend) capacity.Backend {
	if b.Workers > 0 && b.Cores >= float64(b.Workers) {
		b.Cores = 0
	}
	return b
}

// best takes the likeliest of the starts, and moves to a neighbour while one is likelier.
func (f *fitter) best(starts []capacity.Backend, given capacity.Backend) (best capacity.Backend) {
	for top, next := math.Inf(-1), starts; len(next) > 0; {
		was, least := best, top+doubt
		for _, b := range next {
			if b.Cores, b.Workers = cmp.Or(given.Cores, b.Cores), cmp.Or(given.Workers, b.Workers); blurred(&f.log) {
				b = capacity.Backend{Cores: b.Size()} // such stamps do not show who waited for whom
			}
			if b = normal(b); b.Size() > 0 && f.score(b) > max(top, least) {
				best, top = b, f.score(b)
			}
		}
		if next = neighbours(best); best == was {
			break
		}
	}
	return best
}

func neighbours(b capacity.Backend) (near []capacity.Backend) {
	sizes := capacity.CoreSizes()
	at, exact := slices.BinarySearch(sizes, b.Size())
	above := at
	if exact {
		above++
	}
	for _, cores := range slices.Concat(sizes[max(at-2, 0):at], sizes[above:min(above+2, len(sizes))]) {
		near = append(near, capacity.Backend{Cores: cores, Workers: b.Workers})
	}
	if whole := math.Round(b.Size()); whole > 1 { // the models leave out some whole numbers
		near = append(near, capacity.Backend{Cores: whole - 1, Workers: b.Workers}, capacity.Backend{Cores: whole + 1, Workers: b.Workers})
	}
	if b.Workers == 0 {
		for _, times := range []float64{1, 2, 4, 8} {
			near = append(near, capacity.Backend{Cores: b.Cores, Workers: int(math.Ceil(times * b.Cores))})
		}
		return near
	}
	far := max(b.Workers/4, 2)
	for _, more := range []int{-far, -1, 1, far} {
		near = append(near, capacity.Backend{Cores: b.Cores, Workers: max(b.Workers+more, 1)})
	}
	return append(near, capacity.Backend{Cores: b.Size()})
}

// dropUnslowed takes out of the crowd each class that disproves b, and reports whether there was one.
func (f *fitter) dropUnslowed(b capacity.Backend) (dropped bool) {
	for class, lead := range f.leads(b) {
		if lead < -proof {
			f.unslowed[class], dropped = true, true
			clear(f.scores)
		}
	}
	return dropped
}

// score returns the log of the odds of b against no contention. A class that b does not
// describe counts against it only so far, or one that waits on a partner would hide the rest.
func (f *fitter) score(b capacity.Backend) float64 {
	score, known := f.scores[b]
	if !known {
		for _, lead := range f.leads(b) {
			score += max(lead, -proof)
		}
		f.scores[b] = score
	}
	return score
}

// leads returns the log of the odds of b against no contention, for each class.
func (f *fitter) leads(b capacity.Backend) []float64 {
	leads := make([]float64, len(f.log.Classes))
	for i, density := range f.likelihoods(b) {
		leads[f.log.Requests[i].Class] += math.Log(strays + (1-strays)*density/f.free[i])
	}
	return leads
}

// likelihoods returns the density of each request's duration, if b is right. As in a gate,
// the log of a class's work is Student's t with five degrees of freedom.
func (f *fitter) likelihoods(b capacity.Backend) []float64 {
	u := uncrowd(&f.log, slices.Values(f.steps), b, f.unslowed)
	work, logs := make([]float64, len(u.work)), make([]float64, len(u.work))
	for i, w := range u.work {
		work[i] = max(float64(w), briefest*float64(u.speed[i]), 1)
		logs[i] = math.Log(work[i])
	}
	// Each round gives less weight to the requests that the last found far out.
	clear(f.spreads)
	for range 3 {
		for i, x := range logs {
			if s := &f.spreads[f.groups[i]]; u.work[i] > 0 {
				s.add(x)
			}
		}
		for i := range f.spreads {
			f.spreads[i].settle()
		}
	}
	for i, x := range logs {
		s := &f.spreads[f.groups[i]]
		tail := s.tail(x)
		logs[i] = float64(u.speed[i]) / (work[i] * math.Sqrt(s.variance) * tail * tail * tail)
	}
	return logs
}

// A spread is the centre and scale of a group's log work, and the sums for the next estimate of them.
type spread struct {
	mean, variance          float64
	n, weight, sum, squares float64
}

func (s *spread) tail(x float64) float64 {
	if s.variance == 0 {
		return 1
	}
	return 1 + (x-s.mean)*(x-s.mean)/(5*s.variance)
}

func (s *spread) add(x float64) {
	w := 1.2 / s.tail(x)
	s.n, s.weight, s.sum, s.squares = s.n+1, s.weight+w, s.sum+w*x, s.squares+w*x*x
}

func (s *spread) settle() {
	mean := s.sum / cmp.Or(s.weight, 1)
	*s = spread{mean: mean, variance: max((s.squares-mean*s.sum+2*firstVariance)/(s.n+1), leastVariance)}
}
