package waggle_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

func within(ctx context.Context, t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(ctx, d)
	t.Cleanup(cancel)
	return ctx
}

func TestWorkThatCannotMeetItsDeadlineIsRefusedAtOnce(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		for range 5 {
			visit(work(100*ms, 100*ms), g, 100*ms)
		}
		wantTook(t, 0, func() {
			_, err := g.Enter(within(work(100*ms, 0), t, 400*ms))
			wantErr(t, err, waggle.ErrTooLate)
			wantErr(t, err, waggle.ErrOverloaded)
			if e, _ := errors.AsType[*waggle.OverloadError](err); e.RetryAfter != 500*ms {
				t.Errorf("RetryAfter is %v, want the 500ms that waits", e.RetryAfter)
			}
		})
		// One with time for the queue is let in, and so is one that will pass it.
		patient, short := visit(within(work(100*ms, 0), t, time.Second), g, 100*ms), visit(within(work(ms, 0), t, 50*ms), g, ms)
		holder.Leave()
		wantErr(t, errors.Join(<-patient, <-short), nil)
	})
}

func TestAWaiterThatHasRunOutOfTimeDoesNotStart(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		visit(background, g, 950*ms)
		doomed, next := visit(within(work(100*ms, 0), t, time.Second), g, 100*ms), visit(work(100*ms, time.Minute), g, 100*ms)
		wantTook(t, 950*ms, func() { wantErr(t, <-doomed, waggle.ErrTooLate) })
		wantTook(t, 100*ms, func() { wantErr(t, <-next, nil) })
	})
}

// Otherwise a length that was learned too long could never be put right.
func TestAnIdleGateRefusesNoDeadline(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		wantErr(t, g.Do(class("a"), sleep(time.Second)), nil)
		wantErr(t, g.Do(within(class("a"), t, 10*ms), sleep(ms)), nil)
	})
}

func TestTheRetryHintIsTheQueuedWorkOverTheLevel(t *testing.T) {
	withGate(t, waggle.Config{Limit: 4, Room: 8}, func(t *testing.T, g *waggle.Gate) {
		for range 4 + 8 {
			visit(work(time.Second, 0), g, time.Second)
		}
		e, _ := errors.AsType[*waggle.OverloadError](<-visit(work(time.Second, 0), g, 0))
		if e == nil || e.RetryAfter != 2*time.Second {
			t.Errorf("got %+v, want a hint of 2s", e)
		}
		time.Sleep(3 * time.Second)
	})
}

// workers are a back end with a first-come queue.
type workers chan struct{}

func (w workers) serve(length time.Duration) {
	w <- struct{}{}
	time.Sleep(length)
	<-w
}

// send calls do, each time on a new goroutine, at random times and with random
// lengths that keep so many workers busy. It returns when all calls have.
func send(busy float64, span time.Duration, do func(length time.Duration)) {
	const mean, sigma = 10 * ms, 0.5
	random := rand.New(rand.NewPCG(1, uint64(span)))
	var all sync.WaitGroup
	for end := time.Now().Add(span); time.Now().Before(end); {
		length := time.Duration(float64(mean) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
		all.Go(func() { do(length) })
		time.Sleep(time.Duration(random.ExpFloat64() * float64(mean) / busy))
	}
	all.Wait()
}

// findLevel overloads four workers until the gate holds work back, and returns its level.
func findLevel(t *testing.T, g *waggle.Gate) int {
	t.Helper()
	backend := make(workers, 4)
	do := func(length time.Duration) {
		if err := g.Do(class("query"), func(context.Context) error { backend.serve(length); return nil }); err != nil {
			t.Error(err)
		}
	}
	send(2, 3*time.Second, do)
	var mu sync.Mutex
	var levels []int
	send(6, 2*time.Second, func(length time.Duration) {
		do(length)
		mu.Lock()
		defer mu.Unlock()
		levels = append(levels, g.Stats().Level)
	})
	slices.Sort(levels)
	if median := levels[len(levels)/2]; median < 4 || median > 8 {
		t.Fatalf("the median level before 4 workers is %d", median)
	}
	return g.Stats().Level
}

func TestInstantErrorsAndHealthChecksMoveNothing(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		level := findLevel(t, g)
		query := g.Stats().Classes[0]
		for range 5000 {
			wantErr(t, g.Do(class("query"), func(context.Context) error { return errBroken }), errBroken)
			time.Sleep(10 * ms)
		}
		if s := g.Stats(); s.Level != level || s.Classes[0].Length != query.Length || s.Classes[0].Samples != query.Samples {
			t.Errorf("errors turned level %d and %+v into level %d and %+v", level, query, s.Level, s.Classes[0])
		}
		for range 5000 {
			wantErr(t, g.Do(class("health"), sleep(0)), nil)
			time.Sleep(10 * ms)
		}
		// They show that the overload is over, so the level may stop probing above the workers.
		if s := g.Stats(); s.Level < 4 || s.Level > level || s.Classes[1].Length != query.Length || s.Classes[1].Samples != query.Samples {
			t.Errorf("health checks turned level %d and %+v into level %d and %+v", level, query, s.Level, s.Classes[1])
		}
		findLevel(t, g)
	})
}

// Each holder waits for work that is behind it, as where a service calls itself.
func TestAFoundLevelRisesWhenNothingFinishes(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		const parties = 100
		level := findLevel(t, g)
		var inside, all sync.WaitGroup
		inside.Add(parties)
		for range parties {
			all.Go(func() {
				if err := g.Do(class("query"), func(context.Context) error { inside.Done(); inside.Wait(); return nil }); err != nil {
					t.Error(err)
					inside.Done()
				}
			})
		}
		synctest.Wait()
		if s := g.Stats(); s.Running > 2*level+2 { // as many as in a trial
			t.Errorf("%d started at once, at level %d", s.Running, level)
		}
		began := time.Now()
		if all.Wait(); time.Since(began) > 2*time.Second {
			t.Errorf("the stall lasted %v", time.Since(began))
		}
	})
}

func TestALevelSetByHandDoesNotRise(t *testing.T) {
	withGate(t, waggle.Config{Level: 2}, func(t *testing.T, g *waggle.Gate) {
		for range 3 {
			visit(class("a"), g, 10*time.Second)
		}
		time.Sleep(9 * time.Second)
		wantLoad(t, g, 2, 1)
		time.Sleep(time.Minute)
	})
}

// The scarce thing is behind the last of three gates, each entered within the one before.
func TestOverloadIsRefusedAtTheEntrance(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, entrance *waggle.Gate) {
		const span, capacity = time.Minute, 8
		middle, last := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})
		backend := make(workers, capacity)
		var onTime, outside, inside atomic.Int64
		do := func(length time.Duration) {
			ctx, cancel := context.WithTimeout(background, 200*ms)
			defer cancel()
			failures := &outside
			err := entrance.Do(ctx, func(ctx context.Context) error {
				failures = &inside
				time.Sleep(length / 10)
				return middle.Do(ctx, func(ctx context.Context) error {
					time.Sleep(length / 10)
					return last.Do(ctx, func(ctx context.Context) error {
						backend.serve(length)
						return ctx.Err()
					})
				})
			})
			if err == nil {
				onTime.Add(int64(length))
			} else {
				failures.Add(1)
			}
		}
		send(capacity/2, 3*time.Second, do)
		onTime.Store(0)
		send(2*capacity, span, do)
		share := float64(onTime.Load()) / float64(capacity*span)
		if share < 0.9 || inside.Load() > outside.Load()/10 {
			t.Errorf("on-time work is %.2f of capacity; %d failed at the entrance, and %d after it", share, outside.Load(), inside.Load())
		}
	})
}

// Work that has paused counts as begun, but its deadline still tells of overload.
func TestOverloadIsSeenThoughWorkGoesOutside(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		const span, capacity = 10 * time.Second, 4
		backend := make(workers, capacity)
		var onTime atomic.Int64
		do := func(length time.Duration) {
			ctx, cancel := context.WithTimeout(background, 500*ms)
			defer cancel()
			if g.Do(ctx, func(ctx context.Context) error {
				if err := waggle.Outside(ctx, sleep(ms)); err != nil {
					return err
				}
				backend.serve(length)
				return ctx.Err()
			}) == nil {
				onTime.Add(int64(length))
			}
		}
		send(capacity/2, 3*time.Second, do)
		send(2*capacity, 5*time.Second, do)
		onTime.Store(0)
		if send(2*capacity, span, do); onTime.Load() < int64(capacity*span)*8/10 {
			t.Errorf("%v of %v went to work that was on time", time.Duration(onTime.Load()), capacity*span)
		}
	})
}
