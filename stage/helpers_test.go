package stage_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// TestMain finds the goroutines that tests under the real clock leave behind. A bubble finds its own.
func TestMain(m *testing.M) {
	code := m.Run()
	if left := strayGoroutines(); code == 0 && len(left) > 0 {
		fmt.Printf("goroutines were left:\n\n%s\n", strings.Join(left, "\n\n"))
		code = 1
	}
	os.Exit(code)
}

// strayGoroutines returns the stacks of the goroutines that are not package
// testing's own, once those that are ending have had time to.
func strayGoroutines() (stacks []string) {
	buf := make([]byte, 1<<20)
	for wait := ms; ; wait *= 2 {
		stacks = slices.DeleteFunc(strings.Split(string(buf[:runtime.Stack(buf, true)]), "\n\n"), func(stack string) bool {
			return strings.Contains(stack, "\nmain.main(") || strings.Contains(stack, "\ntesting.tRunner(") ||
				strings.Contains(stack, "\nos/signal.loop(")
		})
		if len(stacks) == 0 || wait > 5*time.Second {
			return stacks
		}
		time.Sleep(wait)
	}
}

const (
	ms = time.Millisecond
	// soon is time enough to notice a blocked handler, or a waiter's ended context.
	soon = 100 * ms
	// forever is when a test stops waiting. Under a fake clock it costs nothing.
	forever = 5 * time.Minute
)

var (
	bg      = context.Background()
	errBoom = errors.New("boom")
)

// bubble runs a test with a runtime under a fake clock, and then checks that
// the runtime drains and that nothing is left in use.
func bubble(t *testing.T, c stage.RuntimeConfig, test func(*testing.T, *stage.Runtime)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRuntime(t, c)) })
}

func newRuntime(t *testing.T, c stage.RuntimeConfig) *stage.Runtime {
	rt := stage.NewRuntime(c)
	t.Cleanup(func() {
		if err := closeWithin(rt, forever); err != nil {
			t.Errorf("the runtime did not drain: %v", err)
		} else if s := rt.Stats(); s.InProgress != 0 || s.Waiting != 0 || s.Running != 0 || s.Workers != 0 || s.Accepted != s.Finished+s.Failed+s.Cancelled {
			t.Errorf("left after Close: %+v", s)
		}
	})
	return rt
}

func closeWithin(rt *stage.Runtime, d time.Duration) error {
	ctx, cancel := context.WithTimeout(bg, d)
	defer cancel()
	return rt.Close(ctx)
}

// pass lets time go by, and everything that it sets off come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func within(d time.Duration) context.Context { return waggle.With(bg, waggle.Work{Within: d}) }

func expiring(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(bg, d)
	t.Cleanup(cancel)
	return ctx
}

type (
	flow    = stage.Flow[int, int]
	handler = stage.Handler[int, int]
)

// do returns a handler that calls fn and passes its input on.
func do(fn func(int)) handler {
	return stage.Each(func(_ context.Context, n int) (int, error) { fn(n); return n, nil })
}

func echo() handler { return do(func(int) {}) }

func sleep(d time.Duration) handler { return do(func(int) { time.Sleep(d) }) }

// calling returns a handler that calls *f, which may be set later.
func calling(f *flow) handler {
	return stage.Each(func(ctx context.Context, n int) (int, error) { return f.Call(ctx, n) })
}

// untilDone is a handler's body that blocks until its context ends.
func untilDone(ctx context.Context, _ int) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func shared(rt *stage.Runtime, name string, h handler) flow {
	return stage.Shared(rt, name, h, stage.Config{})
}

func exclusive(rt *stage.Runtime, name string, h handler) flow {
	return stage.Exclusive(rt, name, h, stage.Config{})
}

// byTens is a partitioned stage in which 10 to 19 share a key, 20 to 29 another, and so on.
func byTens(rt *stage.Runtime, name string, h handler, c stage.Config) flow {
	return stage.Partitioned(rt, name, func(n int) int { return n / 10 }, func(stage.Partition) handler { return h }, c)
}

// warm teaches the runtime that f is fast, so that it runs in large cohorts. It sends -1.
func warm(t *testing.T, f flow) {
	t.Helper()
	var done sync.WaitGroup
	for range 20 {
		for range 64 {
			done.Add(1)
			wantOK(t, f.Send(bg, -1, func(int, error) { done.Done() }))
		}
		done.Wait()
	}
	pass(soon)
}

// A latch blocks handlers until it is opened, or the test ends.
type latch struct {
	context.Context
	open func()
}

func newLatch(t *testing.T) latch {
	ctx, cancel := context.WithCancel(t.Context())
	return latch{ctx, cancel}
}

func (l latch) wait() { <-l.Done() }

// holding returns a handler that waits at the latch for these inputs only.
func (l latch) holding(inputs ...int) handler {
	return do(func(n int) {
		if slices.Contains(inputs, n) {
			l.wait()
		}
	})
}

// A trace records values in the order in which they come.
type trace[T comparable] struct {
	mu   sync.Mutex
	seen []T
}

func (tr *trace[T]) add(v T) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.seen = append(tr.seen, v)
}

// take returns what was recorded, and starts again.
func (tr *trace[T]) take() []T {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	seen := tr.seen
	tr.seen = nil
	return seen
}

func (tr *trace[T]) want(t *testing.T, want ...T) {
	t.Helper()
	if got := tr.take(); !slices.Equal(got, want) {
		t.Errorf("saw %v, want %v", got, want)
	}
}

// A gauge finds the most that were ever inside at once.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) stay(d time.Duration) {
	g.add(1)
	time.Sleep(d)
	g.add(-1)
}

func (g *gauge) add(n int) (peak int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
	return g.peak
}

func (g *gauge) most() int { return g.add(0) }

// An outcome is the future result of a Send or a Call.
type outcome struct {
	t     *testing.T
	in    int
	count atomic.Int32
	came  chan struct{}
	value int
	err   error
	sent  time.Time
	took  time.Duration
}

func newOutcome(t *testing.T, in int) *outcome {
	return &outcome{t: t, in: in, came: make(chan struct{}), sent: time.Now()}
}

func (o *outcome) set(value int, err error) {
	if o.count.Add(1) > 1 {
		o.t.Errorf("operation %d had a second outcome: %v, %v", o.in, value, err)
		return
	}
	o.value, o.err, o.took = value, err, time.Since(o.sent)
	close(o.came)
}

func send(ctx context.Context, t *testing.T, f flow, in int) *outcome {
	t.Helper()
	o := newOutcome(t, in)
	if err := f.Send(ctx, in, o.set); err != nil {
		t.Fatalf("Send(%d): %v", in, err)
	}
	return o
}

func sendAll(t *testing.T, f flow, inputs ...int) (all []*outcome) {
	t.Helper()
	for _, in := range inputs {
		all = append(all, send(bg, t, f, in))
	}
	return all
}

// call makes a Call on another goroutine, and returns once that waits or is done.
func call(ctx context.Context, t *testing.T, f flow, in int) *outcome {
	o := newOutcome(t, in)
	go func() { o.set(f.Call(ctx, in)) }()
	synctest.Wait()
	return o
}

func (o *outcome) wait() *outcome {
	o.t.Helper()
	limit := time.NewTimer(forever)
	defer limit.Stop()
	select {
	case <-o.came:
	case <-limit.C:
		o.t.Fatalf("operation %d never had an outcome", o.in)
	}
	return o
}

func (o *outcome) is(want int) *outcome {
	o.t.Helper()
	if o.wait(); o.err != nil || o.value != want {
		o.t.Errorf("operation %d gave %d, %v; want %d", o.in, o.value, o.err, want)
	}
	return o
}

// fails checks that the error matches all of want, and ErrOutcomeUnknown only if that is among them.
func (o *outcome) fails(want ...error) *outcome {
	o.t.Helper()
	wantErr(o.t, o.wait().err, want...)
	return o
}

// by checks that the outcome came at most d after the submission.
func (o *outcome) by(d time.Duration) {
	o.t.Helper()
	if o.wait(); o.took > d {
		o.t.Errorf("operation %d took %v, want at most %v", o.in, o.took, d)
	}
}

func (o *outcome) stillWaits() {
	o.t.Helper()
	if pass(soon); o.count.Load() > 0 {
		o.t.Errorf("operation %d should still wait, but gave %d, %v", o.in, o.value, o.err)
	}
}

// wantEchoes checks that each operation gave its input back.
func wantEchoes(all ...*outcome) {
	for _, o := range all {
		o.t.Helper()
		o.is(o.in)
	}
}

func wantOK(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("unexpected error: %v", err)
	}
}

func wantErr(t *testing.T, err error, want ...error) {
	t.Helper()
	for _, w := range want {
		if !errors.Is(err, w) {
			t.Errorf("the error is %v, want it to match %q", err, w)
		}
	}
	if errors.Is(err, stage.ErrOutcomeUnknown) && !slices.Contains(want, stage.ErrOutcomeUnknown) {
		t.Errorf("the error is %v, but the outcome is known", err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// upTo returns 0 to n-1.
func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func wantPanic(t *testing.T, want string, fn func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("the panic was %q, want it to name %q", got, want)
		}
	}()
	fn()
}
