package waggle_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// The back end has grown without bound, but the work is of a kind that says little of it.
func TestALevelRisesThoughWorkTeachesItLittle(t *testing.T) {
	var classes atomic.Int64
	for name, do := range map[string]func(*waggle.Gate, time.Duration){
		"it pauses": func(g *waggle.Gate, length time.Duration) {
			_ = g.Do(class("query"), func(ctx context.Context) error {
				time.Sleep(length)
				return waggle.Outside(ctx, sleep(0))
			})
		},
		"each class is new": func(g *waggle.Gate, length time.Duration) {
			_ = g.Do(class(fmt.Sprint(classes.Add(1))), sleep(length))
		},
		"it ends in errors": func(g *waggle.Gate, length time.Duration) {
			_ = g.Do(class("query"), func(context.Context) error { time.Sleep(length); return errBroken })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
				findLevel(t, g)
				const span = 15 * time.Second
				start := time.Now()
				// A second tenant makes the level hold everything.
				go func() {
					for time.Since(start) < span {
						_ = g.Do(waggle.With(background, waggle.Work{Class: "other", Tenant: "other"}), func(context.Context) error {
							time.Sleep(time.Second)
							return errBroken
						})
					}
				}()
				send(16, span, func(length time.Duration) { do(g, length) })
				if behind := time.Since(start) - span; behind > time.Second {
					t.Errorf("the work ended %v after the last of it came, at level %d", behind, g.Stats().Level)
				}
				time.Sleep(2 * time.Second)
			})
		})
	}
}

// The last thing that the gate saw was a slowdown, and then nothing finishes.
func TestLongWorkThatWaitsForItsOwnKindIsNotStuck(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		var running atomic.Int64
		short := func(length time.Duration) {
			wantErr(t, g.Do(class("short"), func(context.Context) error {
				defer running.Add(-1)
				time.Sleep(length * time.Duration(max(running.Add(1), 4)) / 4) // about as four shared cores would
				return nil
			}), nil)
		}
		for range 10 {
			wantErr(t, g.Do(class("long"), sleep(200*ms)), nil)
			send(1, time.Second, short)
		}
		var parents sync.WaitGroup
		for range 8 {
			parents.Go(func() {
				wantErr(t, g.Do(class("long"), func(context.Context) error {
					time.Sleep(time.Second)
					return g.Do(class("long"), sleep(200*ms))
				}), nil)
			})
		}
		start := time.Now()
		send(6, 300*ms, short)
		if parents.Wait(); time.Since(start) > 15*time.Second {
			t.Errorf("they took %v", time.Since(start))
		}
	})
}

// Work that fails can show only that it is too slow for a knee, and never that the knee has gone.
func TestLongWorkThatEndsInErrorsIsNotHeldForEver(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		var running atomic.Int64
		mix := func(cores int64, failure error) func(time.Duration) {
			return func(time.Duration) {
				wantErr(t, g.Do(class("short"), sleep(ms)), nil)
				wantErr(t, g.Do(class("long"), func(context.Context) error {
					defer running.Add(-1)
					time.Sleep(100 * ms * time.Duration(max(running.Add(1), cores)) / time.Duration(cores))
					return failure
				}), failure)
			}
		}
		send(0.1, 20*time.Second, mix(4, nil))
		send(0.8, 2*time.Second, mix(4, nil))
		const span = 20 * time.Second
		start := time.Now()
		send(2, span, mix(1000, errBroken))
		if behind := time.Since(start) - span; behind > time.Second {
			t.Errorf("the work ended %v after the last of it came", behind)
		}
	})
}
