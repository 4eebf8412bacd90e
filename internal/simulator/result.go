package simulator

import (
	"cmp"
	"time"
)

// A Fate is how a request ended.
type Fate uint8

// The fates.
const (
	Served   Fate = iota // it was answered, before its deadline if it had one
	Refused              // there was no room, or it waited too long
	TimedOut             // its deadline came first
)

// An Outcome is what became of one request.
type Outcome struct {
	Request
	Index    int           // how many requests arrived before it
	Admitted time.Duration // when it passed its gate; the greatest Duration if never
	Ended    time.Duration
	Fate     Fate
	Level    int // its gate's, as it ended; zero for no gate
	Retries  int // attempts before the last, which this is of
}

// Tardiness returns how far past its target the request ended, or zero.
func (o *Outcome) Tardiness() time.Duration { return o.tardiness(o.Ended) }

// Late reports whether the request had no answer by its target.
func (o *Outcome) Late() bool { return o.Fate != Served || o.Tardiness() > 0 }

func (r *Request) tardiness(ended time.Duration) time.Duration {
	return max(ended-r.Arrival-r.Within, 0)
}

// A Tally sums up some requests. One that was not served counts as late, and
// with the tardiness that it had when it ended. Refusing early thus lowers
// tardiness, so read that beside Refused and TimedOut.
type Tally struct {
	Requests int
	Late     int
	Refused  int
	TimedOut int

	// Sums, in nanoseconds. Under overload they would overflow a Duration.
	response, tardiness, weighted, served, onTime float64
}

// LateShare returns the share of requests that were late.
func (t Tally) LateShare() float64 { return t.mean(float64(t.Late)) }

// MeanResponse returns the mean time from arrival to end.
func (t Tally) MeanResponse() time.Duration { return time.Duration(t.mean(t.response)) }

// MeanTardiness returns the mean time past the target.
func (t Tally) MeanTardiness() time.Duration { return time.Duration(t.mean(t.tardiness)) }

// MeanWeightedTardiness returns the mean of tardiness times weight.
func (t Tally) MeanWeightedTardiness() time.Duration { return time.Duration(t.mean(t.weighted)) }

// ServedWork returns the Work of the requests that were served.
func (t Tally) ServedWork() time.Duration { return time.Duration(t.served) }

// OnTimeWork returns the Work of the requests that were not late.
func (t Tally) OnTimeWork() time.Duration { return time.Duration(t.onTime) }

func (t Tally) mean(sum float64) float64 { return sum / float64(max(t.Requests, 1)) }

func (t *Tally) add(r *Request, ended time.Duration, fate Fate) {
	t.Requests++
	t.response += float64(ended - r.Arrival)
	tardiness := r.tardiness(ended)
	if tardiness == 0 && fate == Served {
		t.served += float64(r.Work)
		t.onTime += float64(r.Work)
		return
	}
	t.Late++
	t.tardiness += float64(tardiness)
	t.weighted += float64(tardiness) * float64(cmp.Or(r.Weight, 1))
	switch fate {
	case Served:
		t.served += float64(r.Work)
	case Refused:
		t.Refused++
	case TimedOut:
		t.TimedOut++
	}
}

// Merge adds the requests of u, such as those of another run, to t.
func (t *Tally) Merge(u Tally) {
	t.Requests += u.Requests
	t.Late += u.Late
	t.Refused += u.Refused
	t.TimedOut += u.TimedOut
	t.response += u.response
	t.tardiness += u.tardiness
	t.weighted += u.weighted
	t.served += u.served
	t.onTime += u.onTime
}

// A Result tallies a run's requests: all of them, and by each index of the Scenario.
type Result struct {
	Tally
	Classes  []Tally
	Tenants  []Tally
	Replicas []Tally

	Decisions int // how many the gates logged
	// FittedSize is the cores or workers that the first gate took the back end to
	// have at the end, or zero.
	FittedSize float64
	// Learned is what the first gate knew of each class at the end; nil with no gate.
	Learned []Learned
	// Splits counts the changes in the keys that split a class.
	Splits int
}

// Learned is what a gate found out about a class, as in waggle.ClassStats.
type Learned struct {
	SplitBy       []string
	Unpredictable bool
}

func newResult(s Scenario) Result {
	return Result{
		Classes:  make([]Tally, len(s.Classes)),
		Tenants:  make([]Tally, len(s.Tenants)),
		Replicas: make([]Tally, len(s.Gates)),
	}
}

func (r *Result) add(request *Request, ended time.Duration, fate Fate) {
	r.Classes[request.Class].add(request, ended, fate)
	if len(r.Tenants) > 0 {
		r.Tenants[request.Tenant].add(request, ended, fate)
	}
	if len(r.Replicas) > 1 {
		r.Replicas[request.Replica].add(request, ended, fate)
	}
}

// summed fills in the tallies that add leaves, as they follow from the others.
func (r *Result) summed() Result {
	for _, t := range r.Classes {
		r.Merge(t)
	}
	if len(r.Replicas) == 1 {
		r.Replicas[0] = r.Tally
	}
	return *r
}
