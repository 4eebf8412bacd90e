package rows

import (
	"context"
	"fmt"
	"testing"

	"github.com/waggle/waggle/stage"
)

func stageRows() []Row {
	var all []Row
	for _, v := range variants {
		one, four := empty(1, v), empty(4, v)
		all = append(all,
			Row{Name: v.name("send-1"), Waggle: one.send(0), Allocs: true, Peers: []Peer{one.pond(0), one.ants(0)}},
			Row{Name: v.name("send-4"), Waggle: four.send(0), Allocs: true, Peers: []Peer{four.channels(v.target(1)), four.rill(0)}},
			Row{Name: v.name("call-4"), Waggle: four.call(256), Peers: []Peer{four.channelCalls(256, 0)}},
			Row{Name: v.name("lone-call"), Waggle: one.call(1), Peers: []Peer{one.channelCalls(1, v.target(0.7))}},
			countersRow(v), childrenRow(v, 1), childrenRow(v, 256),
		)
	}
	t, q := tables(), quotes()
	return append(all,
		Row{Name: Tables, Waggle: t.send(0), Peers: []Peer{t.goroutines(0), t.channels(2)}},
		Row{Name: "realistic", Waggle: q.send(0), Peers: []Peer{q.goroutines(0), q.channels(1.2)}},
		waitingParentsRow(),
	)
}

// Tables names the row of eight stages that each have their own table.
const Tables = "tables"

// TablesWithCohort returns that row's Waggle side with cohorts cut to a size.
func TablesWithCohort(size int) Setting { return tables().send(size) }

func newRuntime(b *testing.B, c stage.RuntimeConfig) *stage.Runtime {
	rt := stage.NewRuntime(c)
	b.Cleanup(func() { must(rt.Close(context.Background())) })
	return rt
}

func (p pipeline[T]) flowIn(rt *stage.Runtime, c stage.Config) stage.Flow[T, T] {
	flow := stage.Shared(rt, "0", stage.Each(p.steps[0]), c)
	for i, s := range p.steps[1:] {
		flow = stage.Then(flow, stage.Shared(rt, fmt.Sprint(i+1), stage.Each(s), c))
	}
	return flow
}

func (p pipeline[T]) send(maxCohort int) Setting {
	s := defaults(func(b *testing.B) {
		p.timeSends(b, p.flowIn(newRuntime(b, stage.RuntimeConfig{}), stage.Config{MaxCohort: maxCohort}))
	})
	if maxCohort > 0 {
		s.Name = fmt.Sprint("cohort=", maxCohort)
	}
	return s
}

func (p pipeline[T]) timeSends(b *testing.B, flow stage.Flow[T, T]) {
	ctxs, t := p.variant.contexts(b), newTally(b.N)
	finish := func(v T, err error) {
		must(err)
		p.check(v)
		t.finish()
	}
	timeSends(b, t, func(i int) { must(flow.Send(ctxs.of(i), p.input(i), finish)) })
}

func (p pipeline[T]) call(callers int) Setting {
	return defaults(func(b *testing.B) {
		p.timeCalls(b, p.flowIn(newRuntime(b, stage.RuntimeConfig{}), stage.Config{}), callers)
	})
}

func (p pipeline[T]) timeCalls(b *testing.B, flow stage.Flow[T, T], callers int) {
	ctxs := p.variant.contexts(b)
	timeCalls(b, callers, func(i int) {
		v, err := flow.Call(ctxs.of(i), p.input(i))
		must(err)
		p.check(v)
	})
}
