package waggle_test

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestSpareProcsHoldNoWaitingWorkToTheCores(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		defer waggle.SpareProcs()()
		if runtime.GOMAXPROCS(0) <= waggle.Cores() {
			t.Errorf("%d cores have %d Ps", waggle.Cores(), runtime.GOMAXPROCS(0))
		}
		for _, crowd := range []int{1, 1000} {
			var callers sync.WaitGroup
			wantTook(t, time.Second, func() {
				for range crowd {
					callers.Go(func() {
						for range 10 {
							_ = g.Do(background, sleep(100*ms)) // a refusal would end it early
						}
					})
				}
				callers.Wait()
			})
		}
		if s := g.Stats(); s.Finished != 10_010 {
			t.Errorf("got %+v", s.Counts)
		}
	})
}

// The warning comes once in a process, so each case has its own.
func TestAGateWarnsOnceOfWaitsInTheScheduler(t *testing.T) {
	const variable = "WAGGLE_TEST_WORK"
	if work := os.Getenv(variable); work != "" {
		crowdTheScheduler(work)
		return
	}
	for work, want := range map[string]int{"computes": 1, "computes with spare Ps": 0, "sleeps": 0} {
		t.Run(work, func(t *testing.T) {
			t.Parallel()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestAGateWarnsOnceOfWaitsInTheScheduler$")
			child.Env = append(os.Environ(), variable+"="+work, "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0")
			out, err := child.CombinedOutput()
			if got := strings.Count(string(out), "waggle.SpareProcs"); err != nil || got != want {
				t.Errorf("got %d warnings, want %d: %v\n%s", got, want, err, out)
			}
		})
	}
}

// crowdTheScheduler keeps two gates busy for long enough to look at the scheduler three times.
func crowdTheScheduler(work string) {
	job, crowd := func(context.Context) error { compute(ms / 2); runtime.Gosched(); return nil }, 50
	switch work {
	case "computes with spare Ps":
		defer waggle.SpareProcs()()
	case "sleeps":
		job, crowd = sleep(ms), 1
	}
	var callers sync.WaitGroup
	start := time.Now()
	for range 2 {
		g := waggle.NewGate(waggle.Config{Level: crowd})
		for range crowd {
			callers.Go(func() {
				for time.Since(start) < 2300*ms {
					_ = g.Do(background, job)
				}
			})
		}
	}
	callers.Wait()
}
