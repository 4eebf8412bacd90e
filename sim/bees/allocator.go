package bees

import (
	"math/rand/v2"
	"time"

	"github.com/waggle/waggle/internal/event"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/recruit"
)

// The stages.
const (
	upstream = iota
	downstream
)

// An allocator decides where a tandem's idle workers go.
type allocator interface {
	// choose names a stage with waiting work at which an idle worker may start.
	choose(*tandem) (stage int, ok bool)
	// started and finished report the two ends of a worker's task.
	started(t *tandem, worker event.ID)
	finished(t *tandem, worker event.ID)
}

// rivals are the allocators that are compared with the fixed splits. To add
// one, add it here: the results and reports follow.
var rivals = []struct {
	Allocation
	new func(c Config, chance *rand.Rand) allocator
}{
	{Dance, func(c Config, chance *rand.Rand) allocator { return newDancing(c, chance) }},
	{SharedPool, func(Config, *rand.Rand) allocator { return sharedPool{} }},
	{Default, func(c Config, _ *rand.Rand) allocator { return newByUrgency(c) }},
}

// begunFirst chooses the later of the stages that have waiting work and may start it.
func begunFirst(t *tandem, mayStart func(stage int) bool) (int, bool) {
	if t.waiting[downstream] > 0 && mayStart(downstream) {
		return downstream, true
	}
	return upstream, t.waiting[upstream] > 0 && mayStart(upstream)
}

// stateless is part of an allocator that needs no reports.
type stateless struct{}

func (stateless) started(*tandem, event.ID)  {}
func (stateless) finished(*tandem, event.ID) {}

// A split is how many workers each stage has.
type split [2]int

func evenSplit(workers int) split { return split{workers / 2, workers - workers/2} }

type fixed struct {
	stateless
	split split
}

func (f fixed) choose(t *tandem) (int, bool) {
	return begunFirst(t, func(stage int) bool { return t.busy[stage] < f.split[stage] })
}

// A sharedPool lets any worker take any stage.
type sharedPool struct{ stateless }

func (sharedPool) choose(t *tandem) (int, bool) {
	return begunFirst(t, func(int) bool { return true })
}

// recruited is part of an allocator that asks the stage runtime's own recruiter.
type recruited struct {
	recruiter *recruit.Recruiter
	pools     [2]*recruit.Pool
	claims    []recruit.Claim // by worker
}

func newRecruited(r *recruit.Recruiter, workers int) recruited {
	return recruited{r, [2]*recruit.Pool{r.Add(0, workers), r.Add(0, workers)}, make([]recruit.Claim, workers)}
}

func (r *recruited) allows(t *tandem, stage int) bool {
	var demand recruit.Demand
	for _, p := range r.pools {
		demand.Add(p, t.now)
	}
	return r.recruiter.Allows(r.pools[stage], len(t.idle), demand, t.now)
}

func (r *recruited) started(t *tandem, worker event.ID) {
	r.pools[t.tasks[worker].stage].Start(&r.claims[worker], t.now)
}

func (r *recruited) finished(t *tandem, worker event.ID) {
	r.pools[t.tasks[worker].stage].Stop(&r.claims[worker], t.now, true)
}

// dancing is a split that the dance moves. Each stage keeps one worker, and a
// worker that is recruited finishes its subtask first.
type dancing struct{ recruited }

func newDancing(c Config, chance *rand.Rand) *dancing {
	return &dancing{newRecruited(recruit.NewDancing(c.Workers, c.Dance, chance), c.Workers)}
}

func (d *dancing) choose(t *tandem) (int, bool) {
	return begunFirst(t, func(stage int) bool { return d.allows(t, stage) })
}

func (d *dancing) started(t *tandem, worker event.ID) {
	d.recruited.started(t, worker)
	if task := t.tasks[worker]; task.stage == downstream {
		d.recruiter.Waited(d.pools[downstream], d.pools[upstream], t.now-task.queued)
	}
}

// byUrgency is the stage runtime's default. Of the stages that the recruiter
// allows, it takes the one whose first request is due first, by default targets
// and learned lengths.
type byUrgency struct {
	recruited
	lengths [2]length.Mean
}

func newByUrgency(c Config) *byUrgency {
	return &byUrgency{recruited: newRecruited(recruit.New(c.Workers), c.Workers)}
}

func (u *byUrgency) choose(t *tandem) (chosen int, ok bool) {
	last := u.lengths[downstream].Value()
	remaining := [2]time.Duration{u.lengths[upstream].Value() + last, last}
	soonest := policy.Never
	for stage := range remaining {
		if t.waiting[stage] == 0 || !u.allows(t, stage) {
			continue
		}
		target := t.Arrival(t.first(stage).request) + policy.Allowance(remaining[upstream])
		if due := max(target, t.now+remaining[stage]); due <= soonest {
			chosen, soonest = stage, due
		}
	}
	return chosen, soonest != policy.Never
}

func (u *byUrgency) finished(t *tandem, worker event.ID) {
	u.recruited.finished(t, worker)
	task := t.tasks[worker]
	u.lengths[task.stage].Add(t.now - task.began)
}
