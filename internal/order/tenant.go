package order

import (
	"math"
	"time"

	"github.com/waggle/waggle/internal/policy"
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
	served time.Duration // on the scale of tenants.clock
	quota  quota
	groups []*group[T]

	jobs    int // that are assigned to it
	waiting int
	listed  int // its index in tenants.waiting
	node[T]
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

// tenants is all that have work in progress, and the service that each has had.
type tenants[T any] struct {
	nobody  tenant[T] // has the jobs with no tenant
	plain   group[T]  // nobody's group for weight 1 and no class limit
	byName  map[string]*tenant[T]
	jobs    int // that are assigned to any
	spare   []*tenant[T]
	waiting []*tenant[T]  // those with waiting jobs
	tree    tree[T]       // the same, while there are several
	clock   time.Duration // the most service that the least served of those has had

	classLimits  map[string]*quota
	tenantLimits map[string]int
}

func (s *tenants[T]) named(name string) *tenant[T] {
	t := s.byName[name]
	if t != nil {
		return t
	}
	limit := s.tenantLimits[name]
	if name == "" || len(s.byName) >= maxTenants && limit == 0 {
		return &s.nobody
	}
	if n := len(s.spare); n > 0 {
		t, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		t = new(tenant[T])
	}
	if s.byName == nil {
		s.byName = map[string]*tenant[T]{}
	}
	t.name, t.served, t.quota.limit = name, s.clock-fairCredit, limit
	s.byName[name] = t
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

func (s *tenants[T]) retain(g *group[T]) {
	s.jobs++
	g.jobs++
	g.tenant.jobs++
}

func (s *tenants[T]) release(g *group[T]) {
	t := g.tenant
	s.jobs--
	g.jobs--
	if t.jobs--; t.jobs == 0 && t != &s.nobody {
		delete(s.byName, t.name)
		if t.name = ""; len(s.spare) < maxSpareTenants {
			s.spare = append(s.spare, t)
		}
	}
}

func (s *tenants[T]) addWaiter(t *tenant[T], now time.Duration) {
	if t.waiting > 0 {
		t.waiting++
		return
	}
	if len(s.waiting) == 0 {
		// Service that nobody had to wait for is no debt.
		s.clock = max(s.clock, t.served)
	} else {
		if alone := s.waiting[0]; alone.at.seq == 0 {
			s.tree.mark(alone)
		}
		s.tree.update(now)
		s.clock = max(s.clock, s.tree.leastAbove(-policy.Never))
		s.tree.mark(t)
	}
	t.served = max(t.served, s.clock-fairCredit)
	t.waiting, t.listed = 1, len(s.waiting)
	s.waiting = append(s.waiting, t)
}

func (s *tenants[T]) removeWaiter(t *tenant[T]) {
	if t.waiting--; t.waiting > 0 {
		return
	}
	n := len(s.waiting) - 1
	last := s.waiting[n]
	s.waiting[t.listed], last.listed = last, t.listed
	s.waiting[n], s.waiting = nil, s.waiting[:n]
}
