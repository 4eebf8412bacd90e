package wagglenats_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// crossed runs the stages a and b on a node each. Given 1, each calls the other
// with 0 once all the starts have run. Given 0, it returns.
func crossed(t *testing.T, starts int, declare func(n node, name string, h handler) flow) (a, b flow) {
	here := join(t, wagglenats.Config{Runs: []string{"a"}, Lease: shortLease})
	there := join(t, wagglenats.Config{URL: here.URL(), Runs: []string{"b"}, Lease: shortLease})
	var started sync.WaitGroup
	started.Add(starts)
	for _, n := range []node{there, here} {
		var flows [2]flow
		declared := make(chan struct{})
		for i, name := range []string{"a", "b"} {
			flows[i] = declare(n, name, stage.Each(func(ctx context.Context, n int) (int, error) {
				if <-declared; n == 0 {
					return 0, nil
				}
				started.Done()
				started.Wait()
				return flows[1-i].Call(ctx, 0)
			}))
		}
		close(declared)
		a, b = flows[0], flows[1]
	}
	return a, b
}

func TestADeadlockAcrossNodesFailsOneOperation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		each    int
		declare func(node, string, handler) flow
	}{
		"exclusive": {1, func(n node, name string, h handler) flow {
			return wagglenats.Exclusive(n.Node, name, always(h), stage.Config{})
		}},
		"limited": {3, func(n node, name string, h handler) flow {
			return wagglenats.Shared(n.Node, name, h, stage.Config{Limit: 3, Level: 3})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := crossed(t, 2*c.each, c.declare)
			var outcomes []<-chan error
			for range c.each {
				outcomes = append(outcomes, send(bg, t, a, 1), send(bg, t, b, 1))
			}
			failed := 0
			for _, outcome := range outcomes {
				if err := receive(t, outcome); err != nil {
					wantErr(t, err, stage.ErrCycle, stage.ErrOutcomeUnknown)
					wantText(t, err, "a -> b")
					failed++
				}
			}
			if failed == 0 || failed > c.each {
				t.Errorf("%d of %d failed", failed, len(outcomes))
			}
		})
	}
}

func TestALongWaitThatCanEndIsNoDeadlock(t *testing.T) {
	t.Parallel()
	n, open := join(t, wagglenats.Config{Lease: shortLease}), make(chan struct{})
	var limited flow
	declared, started := make(chan struct{}), make(chan struct{})
	limited = wagglenats.Shared(n.Node, "limited", stage.Each(func(ctx context.Context, n int) (int, error) {
		switch <-declared; n {
		case 1:
			close(started)
			<-open
		case 2: // it holds one of the two slots, and waits for the other
			return limited.Call(ctx, 0)
		}
		return 0, nil
	}), stage.Config{Limit: 2, Level: 2})
	close(declared)
	slow := send(bg, t, limited, 1)
	receive(t, started)
	waiting := send(bg, t, limited, 2)
	time.Sleep(3 * shortLease / 2)
	close(open)
	wantOK(t, errors.Join(receive(t, slow), receive(t, waiting)))
}
