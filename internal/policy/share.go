package policy

import (
	"maps"
	"math"
	"time"
)

const (
	// maxTenants is how many tenants with work in progress get shares of their
	// own. Any more share that of work with no tenant.
	maxTenants = 1024
	// maxWeights is how many weights one tenant's work may have at once. Any
	// other counts as the nearest of those.
	maxWeights = 16
	// fewTenants is how many waiting tenants it is cheap to look at one by one.
	fewTenants = 8

	// fairWithin is how far ahead in service time a tenant may get, so that
	// ASETS can still choose between tenants that are about even.
	fairWithin = 250 * time.Millisecond
	// fairCredit is how far behind a tenant starts, however long it was idle:
	// enough that a modest one goes before one that floods.
	fairCredit = 3 * fairWithin
)

// A quota counts running jobs against a limit of their own. The zero quota has none.
type quota struct{ running, limit int }

func (q *quota) hasRoom() bool { return q.limit == 0 || q.running < q.limit }

// A tenant is whose jobs they are. It is forgotten when it has none.
type tenant[T any] struct {
	name   string
	served time.Duration // on the scale of shares.clock
	quota  quota
	groups []*group[T]

	jobs    int // that are assigned to it
	waiting int
	listed  int // its index in shares.waiting
	listing[T]
}

// A group is one tenant's jobs of one weight, and under one class limit.
type group[T any] struct {
	tenant *tenant[T]
	class  *quota // nil for none
	weight float64
	jobs   int

	queues   []bandQueue[T] // by band
	occupied uint32         // bit b is set if queues[b] is not empty
}

type bandQueue[T any] struct {
	Queue[T]
	backlog float64       // the sum of its lengths, in nanoseconds
	latest  time.Duration // no target in it is later
}

func (g *group[T]) hasQuota() bool {
	return g.tenant.quota.hasRoom() && (g.class == nil || g.class.hasRoom())
}

func (g *group[T]) hold() {
	g.jobs++
	g.tenant.jobs++
}

// start charges the tenant in advance, so that long jobs count before they end.
func (g *group[T]) start(expected time.Duration) {
	g.tenant.served += expected
	g.tenant.quota.running++
	if g.class != nil {
		g.class.running++
	}
}

func (g *group[T]) stop(unexpected time.Duration) {
	g.tenant.served += unexpected
	g.tenant.quota.running--
	if g.class != nil {
		g.class.running--
	}
}

// shares divides service time evenly between tenants.
type shares[T any] struct {
	nobody  tenant[T] // has the jobs with no tenant
	plain   group[T]  // nobody's group for weight 1 and no class limit
	tenants map[string]*tenant[T]
	spare   []*tenant[T]
	waiting []*tenant[T]  // those with waiting jobs
	roster  roster[T]     // the same, while there are several
	clock   time.Duration // the most service that the least served of those has had

	hungriest *tenant[T] // whose job the guard last found starving

	classLimits  map[string]*quota
	tenantLimits map[string]int
}

func (s *shares[T]) init(c Config) {
	s.plain = group[T]{tenant: &s.nobody, weight: 1, jobs: 1} // never free for reuse
	s.nobody.groups = []*group[T]{&s.plain}
	s.nobody.quota.limit = c.TenantLimits[""]
	s.tenantLimits = maps.Clone(c.TenantLimits)
	for name, limit := range c.ClassLimits {
		if s.classLimits == nil {
			s.classLimits = map[string]*quota{}
		}
		s.classLimits[name[:min(len(name), MaxClassName)]] = &quota{limit: limit}
	}
}

// Assign says whose an idle job is and what it weighs, until it leaves.
func (a *Admitter[T]) Assign(j *Job[T], tenant string, weight float64) {
	s := &a.shares
	var class *quota
	if s.classLimits != nil && j.Class != nil {
		class = s.classLimits[j.Class.name]
	}
	if weight <= 0 || a.config.Order != ASETS {
		weight = 1
	}
	if j.group = &s.plain; tenant != "" || weight != 1 || class != nil {
		j.group = s.tenant(tenant).group(class, weight)
	}
	j.group.hold()
}

func (a *Admitter[T]) groupOf(j *Job[T]) *group[T] {
	if j.group == nil {
		a.Assign(j, "", 1)
	}
	return j.group
}

func (s *shares[T]) tenant(name string) *tenant[T] {
	t := s.tenants[name]
	if t != nil {
		return t
	}
	limit := s.tenantLimits[name]
	if name == "" || len(s.tenants) >= maxTenants && limit == 0 {
		return &s.nobody
	}
	if n := len(s.spare); n > 0 {
		t, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		t = new(tenant[T])
	}
	if s.tenants == nil {
		s.tenants = map[string]*tenant[T]{}
	}
	t.name, t.served, t.quota.limit = name, s.clock-fairCredit, limit
	s.tenants[name] = t
	return t
}

func (t *tenant[T]) group(class *quota, weight float64) *group[T] {
	var unused, nearest *group[T]
	distance := func(g *group[T]) float64 { return math.Abs(math.Log(g.weight / weight)) }
	weights := 0
	for _, g := range t.groups {
		switch {
		case g.class == class && g.weight == weight:
			return g
		case g.jobs == 0:
			unused = g
		case g.class == class:
			weights++
		}
	}
	if weights >= maxWeights {
		for _, g := range t.groups {
			if g.class == class && (nearest == nil || distance(g) < distance(nearest)) {
				nearest = g
			}
		}
		return nearest
	}
	if unused == nil {
		unused = &group[T]{tenant: t}
		t.groups = append(t.groups, unused)
	}
	unused.class, unused.weight = class, weight
	return unused
}

const maxSpareTenants = 64

func (s *shares[T]) release(j *Job[T]) {
	g := j.group
	if g == nil {
		return
	}
	t := g.tenant
	j.group = nil
	g.jobs--
	if t.jobs--; t.jobs == 0 && t != &s.nobody {
		delete(s.tenants, t.name)
		if t.name = ""; len(s.spare) < maxSpareTenants {
			s.spare = append(s.spare, t)
		}
	}
}

func (s *shares[T]) addWaiter(t *tenant[T], now time.Duration) {
	if t.waiting > 0 {
		t.waiting++
		return
	}
	if len(s.waiting) == 0 {
		// Service that nobody had to wait for is no debt.
		s.clock = max(s.clock, t.served)
	} else {
		if alone := s.waiting[0]; alone.at.seq == 0 {
			s.roster.list(alone)
		}
		s.roster.update(now)
		s.clock = max(s.clock, s.roster.leastAbove(-Never))
		s.roster.list(t)
	}
	t.served = max(t.served, s.clock-fairCredit)
	t.waiting, t.listed = 1, len(s.waiting)
	s.waiting = append(s.waiting, t)
}

func (s *shares[T]) removeWaiter(t *tenant[T]) {
	if t.waiting--; t.waiting > 0 {
		return
	}
	n := len(s.waiting) - 1
	last := s.waiting[n]
	s.waiting[t.listed], last.listed = last, t.listed
	s.waiting[n], s.waiting = nil, s.waiting[:n]
}

// HasOwnLimit reports whether the job's class or tenant has a limit.
func (j *Job[T]) HasOwnLimit() bool { return j.group.class != nil || j.group.tenant.quota.limit > 0 }

// WithinLimits reports whether the limits allow a job to start, whatever the level.
func (a *Admitter[T]) WithinLimits(j *Job[T]) bool { return a.running < a.limit && j.group.hasQuota() }
