package forecast

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/event"
	"github.com/waggle/waggle/internal/policy"
)

// mostProposals bounds the back ends that a fit starts from.
const mostProposals = 6

type job = admit.Job[struct{}]

// A bystander drives an admitter in which nothing ever waits.
type bystander struct{}

func (bystander) Offer(*job)                  {}
func (bystander) Refused(*job, admit.Refusal) {}
func (bystander) SetAlarm(time.Duration)      {}
func (bystander) Decided(capacity.Decision)   {}

// propose shows the log to a gate in shadow mode. It returns the back ends that the gate
// had proof of, the longest held first, and the classes that it found no crowd to slow.
func propose(log *Log, p *partition) (backends []capacity.Backend, unslowed []bool) {
	gate := admit.New(admit.Config{Limit: math.MaxInt32}, bystander{})
	gate.SetShadow(true)
	var spare []*job
	running, held := map[event.ID]*job{}, map[capacity.Backend]int{}
	exempt := make([]int, len(log.Classes)) // a class's requests that were, less those that were not
	for s := range log.steps() {
		class := log.Requests[s.request].Class
		if !s.ends {
			if len(spare) == 0 {
				spare = append(spare, new(job))
			}
			j := spare[len(spare)-1]
			running[s.request], spare = j, spare[:len(spare)-1]
			gate.Plan(j, admit.Request{Class: log.Classes[class], Features: p.parts[p.of[s.request]].features, Target: policy.Never, Deadline: policy.Never}, s.at)
			gate.Arrive(j, s.at)
			continue
		}
		j := running[s.request]
		delete(running, s.request)
		if b := gate.Backend(); b.Size() > 0 {
			held[capacity.Backend{Cores: b.Cores, Workers: b.Workers}]++
			if exempt[class]--; j.Class.Extra.Exempt() {
				exempt[class] += 2
			}
		}
		gate.Leave(j, s.at, policy.Finished)
		spare = append(spare, j)
	}
	for _, lead := range exempt {
		unslowed = append(unslowed, lead > 0)
	}
	backends = slices.SortedFunc(maps.Keys(held), func(a, b capacity.Backend) int {
		return cmp.Or(held[b]-held[a], cmp.Compare(a.Cores, b.Cores), a.Workers-b.Workers)
	})
	return backends[:min(len(backends), mostProposals)], unslowed
}
