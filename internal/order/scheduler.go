package order

import (
	"cmp"
	"maps"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// Config is a Scheduler's settings.
type Config struct {
	Order        Order
	Unguarded    bool           // lets jobs starve, to measure what the guard costs
	ClassLimits  map[string]int // jobs of one class that may run
	TenantLimits map[string]int // jobs of one tenant that may run
}

// Rules are what a Scheduler asks its caller about waiting jobs.
type Rules[T any] interface {
	// MayStart reports whether there is a slot for the job now.
	MayStart(job T, now time.Duration) bool
	// BandMayStart reports whether there is one for any job of that band.
	BandMayStart(b policy.Band, now time.Duration) bool
	// UsualBand returns the band of the job's length when nothing crowds it.
	UsualBand(job T) policy.Band
	// Measured returns the length of a job that came with a guess, if it is known by now.
	Measured(job T) (length time.Duration, ok bool)
}

// A Scheduler holds waiting jobs, and divides service time evenly between their
// tenants. A job is Assigned first and Released last. In between it may be
// Pushed and Removed, and Started and Stopped, any number of times.
type Scheduler[T any] struct {
	order     Order
	unguarded bool
	rules     Rules[T]

	jobs    int     // that wait
	backlog float64 // the sum of their lengths, in nanoseconds
	pushed  uint64

	tenants    tenants[T]
	starvation starvation[T]
}

// NewScheduler returns a Scheduler with no jobs.
func NewScheduler[T any](c Config, rules Rules[T]) *Scheduler[T] {
	s := &Scheduler[T]{order: c.Order, unguarded: c.Unguarded, rules: rules}
	t := &s.tenants
	t.plain = group[T]{tenant: &t.nobody, weight: 1, jobs: 1} // never free for reuse
	t.nobody.groups = []*group[T]{&t.plain}
	t.nobody.quota.limit = c.TenantLimits[""]
	t.tenantLimits = maps.Clone(c.TenantLimits)
	s.SetClassLimits(c.ClassLimits)
	return s
}

// SetClassLimits replaces Config.ClassLimits. A limit that is new counts only the jobs assigned from now on.
func (s *Scheduler[T]) SetClassLimits(limits map[string]int) {
	t := &s.tenants
	old := t.classLimits
	for _, q := range old {
		q.limit = 0
	}
	if t.classLimits = nil; len(limits) > 0 {
		t.classLimits = map[string]*quota{}
	}
	for name, limit := range limits {
		name = name[:min(len(name), policy.MaxClassName)]
		q := cmp.Or(old[name], new(quota))
		q.limit, t.classLimits[name] = limit, q
	}
}

// Len returns the number of waiting jobs.
func (s *Scheduler[T]) Len() int { return s.jobs }

// Backlog returns the sum of their lengths, in nanoseconds.
func (s *Scheduler[T]) Backlog() float64 { return max(s.backlog, 0) }

// Floods reports whether j's tenant is one of several, and has more of the work in
// progress than all the others together, by more than chance explains.
func (s *Scheduler[T]) Floods(j *Job[T]) bool {
	t := &s.tenants
	lead := 2*j.group.tenant.jobs - t.jobs
	return len(t.byName) > 1 && lead > 0 && lead*lead > 9*t.jobs
}

// Assign says whose a job is and what it weighs. Its class matters only for ClassLimits.
func (s *Scheduler[T]) Assign(j *Job[T], tenant, class string, weight float64) {
	t := &s.tenants
	var limit *quota
	if t.classLimits != nil {
		limit = t.classLimits[class]
	}
	if weight <= 0 || s.order != ASETS {
		weight = 1
	}
	if j.group = &t.plain; tenant != "" || weight != 1 || limit != nil {
		j.group = t.named(tenant).group(limit, weight)
	}
	t.retain(j.group)
}

// Assigned reports whether the job has been assigned, and not yet released.
func (j *Job[T]) Assigned() bool { return j.group != nil }

// AssignLike gives j the tenant, weight and limits of another job.
func (s *Scheduler[T]) AssignLike(j, other *Job[T]) {
	j.group = other.group
	s.tenants.retain(j.group)
}

// Release forgets a job that has ended, and its tenant if that has no other.
func (s *Scheduler[T]) Release(j *Job[T]) {
	if j.group != nil {
		s.tenants.release(j.group)
		j.group = nil
	}
}

// HasOwnLimit reports whether the job's class or tenant has a limit.
func (j *Job[T]) HasOwnLimit() bool { return j.group.class != nil || j.group.tenant.quota.limit > 0 }

// WithinOwnLimits reports whether those limits allow the job to start.
func (j *Job[T]) WithinOwnLimits() bool { return j.group.hasQuota() }

// HasPlace reports whether a waiting room of the given size takes j. A tenant that
// fills the room does not shut out the others, which have as much again between them.
func (s *Scheduler[T]) HasPlace(j *Job[T], room int) bool {
	return s.jobs < room || j.group.tenant.waiting < room/(len(s.tenants.waiting)+1) && s.jobs-room < room
}

// WorkAhead returns the sum of the lengths of j's own tenant's more urgent jobs,
// in nanoseconds. It leaves out whatever j might pass, so that it errs low.
func (s *Scheduler[T]) WorkAhead(j *Job[T], now time.Duration) (ahead float64) {
	due := max(j.Target, now+j.Length)
	for b := range j.group.queues {
		if q := &j.group.queues[b]; q.latest <= due && policy.Band(b) <= j.Band {
			ahead += q.backlog
		}
	}
	return ahead
}

// Push makes a job wait.
func (s *Scheduler[T]) Push(j *Job[T], now time.Duration) {
	j.Arrived = now
	s.jobs++
	s.tenants.addWaiter(j.group.tenant, now)
	s.pushed++
	s.insert(j, s.pushed)
}

// Remove takes out a waiting job.
func (s *Scheduler[T]) Remove(j *Job[T]) {
	s.extract(j)
	s.tenants.removeWaiter(j.group.tenant)
	if s.jobs--; s.jobs == 0 {
		s.backlog = 0 // with its rounding errors
	}
}

// Update lets change alter a waiting job's target, length and band. The job still
// wins the ties that it would have won.
func (s *Scheduler[T]) Update(j *Job[T], change func()) {
	seq := j.group.queues[j.Band].seq(j)
	s.extract(j)
	change()
	s.insert(j, seq)
}

func (s *Scheduler[T]) insert(j *Job[T], seq uint64) {
	g := j.group
	for len(g.queues) <= int(j.Band) {
		g.queues = append(g.queues, bandQueue[T]{Queue: Queue[T]{Order: s.order}})
	}
	q := &g.queues[j.Band]
	if q.Len() == 0 {
		q.backlog, q.latest = 0, j.Target
	}
	q.push(j, seq)
	g.occupied |= 1 << j.Band
	s.tenants.tree.touch(g.tenant)
	q.backlog, q.latest = q.backlog+float64(j.Length), max(q.latest, j.Target)
	s.backlog += float64(j.Length)
}

func (s *Scheduler[T]) extract(j *Job[T]) {
	q := &j.group.queues[j.Band]
	if q.Remove(j); q.Len() == 0 {
		j.group.occupied &^= 1 << j.Band
	}
	s.tenants.tree.touch(j.group.tenant)
	q.backlog -= float64(j.Length)
	s.backlog -= float64(j.Length)
}

// Started charges a job's length to its tenant in advance, so that long jobs count before they end.
func (s *Scheduler[T]) Started(j *Job[T]) { s.charge(j.group, 1, j.Length) }

// Stopped corrects that charge by the service that the job really had.
func (s *Scheduler[T]) Stopped(j *Job[T], served, now time.Duration) {
	s.charge(j.group, -1, served-j.Length)
	s.starvation.Earn(served, s.jobs > 0 && s.mostStarved(now) != nil)
}

func (s *Scheduler[T]) charge(g *group[T], running int, service time.Duration) {
	g.tenant.served += service
	g.tenant.quota.running += running
	if g.class != nil {
		g.class.running += running
	}
	s.tenants.tree.touch(g.tenant)
}
