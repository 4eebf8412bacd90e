package proxy

import (
	"context"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle/internal/slot"
)

// crowd sends upstreams with so many first-come workers half of what they can do, and then more than all of it.
func (b *bubble) crowd(workers ...int) (served []int) {
	const length = 10 * time.Millisecond
	queues, total := map[*upstream]chan struct{}{}, 0
	for i, u := range b.all {
		queues[u], total = make(chan struct{}, workers[i]), total+workers[i]
	}
	var requests sync.WaitGroup
	for _, load := range []float64{0.5, 1.5, 1.5} {
		gap := float64(length) / float64(total) / load
		for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(time.Duration(b.random.ExpFloat64() * gap)) {
			length := time.Duration(float64(length) * math.Exp(0.5*b.random.NormFloat64()-0.125))
			requests.Go(func() {
				x, u := b.enter(context.Background(), "page")
				queues[u] <- struct{}{}
				time.Sleep(length)
				<-queues[u]
				u.statuses[200].Add(1)
				x.worked.Store(true)
				x.slot.Release()
			})
		}
	}
	requests.Wait()
	for _, u := range b.all {
		served = append(served, int(u.statuses.good()))
	}
	return served
}

// fit crowds upstreams of 2 and 8 workers until they and the gate have about the right sizes.
// One burst is usually enough, but the evidence is noisy.
func (b *bubble) fit() (served []int) {
	small, large := b.all[0], b.all[1]
	for range 10 {
		served = b.crowd(2, 8)
		sum := small.workers() + large.workers()
		if small.workers() == 2 && sum >= 9 && sum <= 11 && b.gate.Stats().Backend == fmt.Sprint("about ", sum, " workers") {
			return served
		}
	}
	b.t.Fatalf("2 and 8 workers were taken for %d and %d, and the gate found %q", small.workers(), large.workers(), b.gate.Stats().Backend)
	return nil
}

// fill starts requests that never end, until every upstream is full.
func (b *bubble) fill(t *testing.T) (running []*exchange) {
	for !b.all[0].full("page") || !b.all[1].full("page") {
		x, _ := b.enter(t.Context(), "page")
		if running = append(running, x); len(running) > 100 {
			t.Fatalf("upstreams of sizes %v and %v are not full", b.all[0].size(), b.all[1].size())
		}
		t.Cleanup(func() { x.slot.Release() })
	}
	return running
}

func TestUnequalUpstreamsGetTheirShares(t *testing.T) {
	inBubble(t, 2, 1, func(b *bubble) {
		served := b.fit()
		if share := float64(served[0]) / float64(served[0]+served[1]); share < 0.15 || share > 0.25 {
			t.Errorf("2 and 8 workers served %v", served)
		}
	})
}

func TestRequestWaitsForWhicheverUpstreamIsFreeFirst(t *testing.T) {
	inBubble(t, 2, 1, func(b *bubble) {
		b.fit()
		running := b.fill(b.t)
		next := func(ctx context.Context) <-chan *upstream {
			chosen := make(chan *upstream, 1)
			go func() {
				x, u := b.enter(ctx, "page")
				b.t.Cleanup(func() { x.slot.Release() })
				chosen <- u
			}()
			synctest.Wait()
			return chosen
		}
		for _, u := range b.all {
			chosen := next(b.t.Context())
			for _, x := range running {
				if x.visit.at == u && len(chosen) == 0 {
					x.slot.Release()
					synctest.Wait()
				}
			}
			if got := <-chosen; got != u {
				b.t.Errorf("%s came free, and the request went to %s", u.name, got.name)
			}
		}

		gone, leave := context.WithCancel(b.t.Context())
		left, began := next(gone), time.Now()
		if leave(); <-left != nil {
			b.t.Error("the request of a client that left was sent")
		}
		if <-next(b.t.Context()) == nil || time.Since(began) != b.standby.overdue(b.standby.ended)-b.standby.ended {
			b.t.Errorf("where nothing ends, a request waited %v", time.Since(began))
		}
		late := &visit{class: "page", slot: new(slot.Slot), waitUntil: time.Now().Add(time.Second)}
		must(0, late.slot.Enter(b.t.Context(), b.gate))
		defer late.slot.Release()
		if b.assign(b.t.Context(), late, nil) != nil || !time.Now().Equal(late.waitUntil) {
			b.t.Error("a request's max_wait did not end its wait")
		}
		b.settings.Gate.Shadow = true
		if len(next(b.t.Context())) == 0 {
			b.t.Error("a request waited in shadow mode")
		}
	})
}

func TestNewUpstreamThatHangsDoesNotGetAllTheOverflow(t *testing.T) {
	inBubble(t, 2, 1, func(b *bubble) {
		b.fit()
		b.configure(b.t.Context(), b.settings, []endpoint{b.all[0].endpoint, must(parseEndpoint("unix:hung"))})
		for range 40 {
			x, _ := b.enter(b.t.Context(), "page")
			defer x.slot.Release()
		}
		if known, hung := b.all[0].busy, b.all[1].busy; hung > known+1 {
			t.Errorf("they have %d and %d requests", known, hung)
		}
	})
}

func TestAnUpstreamsBaselinesAreBounded(t *testing.T) {
	inBubble(t, 2, 1, func(b *bubble) {
		for i := range 4 * maxBaselines {
			x, _ := b.enter(b.t.Context(), fmt.Sprint(i))
			x.slot.Release()
		}
		if n := len(b.all[0].baselines); n != maxBaselines {
			t.Errorf("it has %d", n)
		}
	})
}
