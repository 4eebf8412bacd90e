package wagglenats_test

import (
	"context"
	"errors"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/leaktest"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // most of their time is spent waiting for leases
	leaktest.Main(m)
}

const (
	ms = time.Millisecond
	// shortLease is for tests that wait for one to run out.
	shortLease = time.Second
	// forever is when a test stops waiting.
	forever = 40 * time.Second
)

var (
	bg      = context.Background()
	errBoom = errors.New("boom")
)

type (
	flow    = stage.Flow[int, int]
	handler = stage.Handler[int, int]
)

// A node is closed when its test ends.
type node struct {
	*wagglenats.Node
	rt *stage.Runtime
}

func join(t *testing.T, c wagglenats.Config) node {
	t.Helper()
	return joinWith(t, stage.RuntimeConfig{}, c)
}

func joinWith(t *testing.T, runtime stage.RuntimeConfig, c wagglenats.Config) node {
	t.Helper()
	rt := stage.NewRuntime(runtime)
	n, err := wagglenats.Join(t.Context(), rt, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = closeWithin(n, 5*time.Second) })
	return node{n, rt}
}

// hub returns a node that runs nothing, with the server for others to join.
func hub(t *testing.T, c wagglenats.Config) node {
	t.Helper()
	c.CallsOnly = true
	return join(t, c)
}

func closeWithin(n *wagglenats.Node, d time.Duration) error {
	ctx, cancel := context.WithTimeout(bg, d)
	defer cancel()
	return n.Close(ctx)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(bg, forever)
	t.Cleanup(cancel)
	return ctx
}

func echo[T any]() stage.Handler[T, T] {
	return stage.Each(func(_ context.Context, v T) (T, error) { return v, nil })
}

func always[I, O any](h stage.Handler[I, O]) func(stage.Partition) stage.Handler[I, O] {
	return func(stage.Partition) stage.Handler[I, O] { return h }
}

func itself(n int) int { return n }

// eventually is for what other nodes bring about in their own time.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * ms) {
		if time.Since(start) > forever {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(forever):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// send returns where the error of a Send will come.
func send[I, O any](ctx context.Context, t *testing.T, f stage.Flow[I, O], in I) <-chan error {
	t.Helper()
	outcome := make(chan error, 1)
	wantOK(t, f.Send(ctx, in, func(_ O, err error) { outcome <- err }))
	return outcome
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantOK(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("unexpected error: %v", err)
	}
}

// wantErr checks that err matches all of want, and ErrOutcomeUnknown only if that is among them.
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
