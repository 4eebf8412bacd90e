package rows

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
)

// sizeRows make one thing large at a time: values, flows, labels or processors.
func sizeRows() []Row {
	large, long := pages(), empty(64, cancellable)
	all := []Row{
		large.sendRow("values=4KB/send-4"), large.callRow("values=4KB/call-4"),
		long.sendRow("stages=64/send"), long.callRow("stages=64/call"),
	}
	for _, v := range []variant{manyClasses, tooManyClasses, manyTenants} {
		four, prefix := empty(4, v), "labels="+string(v)
		send := four.sendRow(prefix + "/send-4")
		if v == manyTenants {
			send.Peers[0].Target = 0.33
		}
		all = append(all,
			send, four.callRow(prefix+"/call-4"),
			enterRow(prefix+"/gate-enter", v, 1, 0), queueRow(prefix+"/gate-queue", v),
		)
	}
	all = append(all, tenantsRow(1000))
	for _, procs := range []int{1, 32} {
		all = append(all, withProcs(procs, func() []Row {
			four := empty(4, targets)
			return []Row{
				four.sendRow("send-4"), four.callRow("call-4"), quotes().sendRow("realistic"),
				enterRow("gate-contended", targets, procs, 0), queueRow("gate-queue", targets),
			}
		})...)
	}
	return all
}

func (p pipeline[T]) sendRow(name string) Row {
	return Row{Name: name, Waggle: p.send(0), Peers: []Peer{p.channels(0)}}
}

func (p pipeline[T]) callRow(name string) Row {
	return Row{Name: name, Waggle: p.call(256), Peers: []Peer{p.channelCalls(256, 0)}}
}

// A page is a large value, which every side passes by copying it.
type page struct {
	passed int
	_      [4088]byte
}

func pages() pipeline[page] {
	count := func(_ context.Context, p page) (page, error) {
		p.passed++
		return p, nil
	}
	return pipeline[page]{
		variant: cancellable,
		input:   func(int) page { return page{} },
		steps:   slices.Repeat([]step[page]{count}, 4),
		passed:  func(p page) int { return p.passed },
	}
}

// withProcs makes rows, and later runs every side of them, with GOMAXPROCS set.
func withProcs(procs int, newRows func() []Row) []Row {
	set := func(s *Setting) {
		run := s.Run
		s.Run = func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
			run(b)
		}
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
	all := newRows()
	for i := range all {
		row := &all[i]
		row.Name = fmt.Sprintf("procs=%d/%s", procs, row.Name)
		set(&row.Waggle)
		for _, peer := range row.Peers {
			for j := range peer.Settings {
				set(&peer.Settings[j])
			}
		}
	}
	return all
}
