package wagglenats_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// A trap blocks the first piece of a user's code that reaches it once it is armed.
type trap struct {
	armed            atomic.Bool
	sprung, released chan struct{}
}

func newTrap(t *testing.T) (_ *trap, release func()) {
	p := &trap{sprung: make(chan struct{}), released: make(chan struct{})}
	release = sync.OnceFunc(func() { close(p.released) })
	context.AfterFunc(t.Context(), release)
	return p, release
}

func (p *trap) pass() {
	if p.armed.CompareAndSwap(true, false) {
		close(p.sprung)
		<-p.released
	}
}

type trappedPropagator struct {
	propagation.TraceContext
	*trap
}

func (p trappedPropagator) Extract(ctx context.Context, _ propagation.TextMapCarrier) context.Context {
	p.pass()
	return ctx
}

func (trappedPropagator) Inject(_ context.Context, c propagation.TextMapCarrier) { c.Set("k", "v") }

func TestAHostAnswersWhileAKeyFunctionOrPropagatorBlocks(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"key function", "propagator"} {
		p, release := newTrap(t)
		var propagator propagation.TextMapPropagator
		key := func(n int) int { p.pass(); return n }
		if where == "propagator" {
			propagator, key = trappedPropagator{trap: p}, itself
		}
		here, started, open := hub(t, wagglenats.Config{Propagator: propagator}), make(chan int, 2), make(chan struct{})
		h := always(stage.Each(func(_ context.Context, n int) (int, error) { started <- n; <-open; return n, nil }))
		wagglenats.Partitioned(join(t, wagglenats.Config{URL: here.URL(), Propagator: propagator}).Node, "work", key, h, stage.Config{Partitions: 1})
		f := wagglenats.Partitioned(here.Node, "work", itself, h, stage.Config{Partitions: 1})
		first := send(bg, t, f, 1)
		receive(t, started)
		p.armed.Store(true)
		second := send(bg, t, f, 2)
		receive(t, p.sprung)
		close(open)
		wantOK(t, receive(t, first))
		release()
		wantOK(t, receive(t, second))
	}
}

// A trappedResult blocks the codec that decodes it.
type trappedResult struct{}

var resultTrap atomic.Pointer[trap]

func (trappedResult) MarshalText() ([]byte, error) { return []byte("x"), nil }
func (*trappedResult) UnmarshalText([]byte) error  { resultTrap.Load().pass(); return nil }

// A trappedContext blocks whoever asks for its error once it has ended.
type trappedContext struct {
	context.Context
	*trap
}

func (c trappedContext) Err() error {
	if c.Context.Err() != nil {
		c.pass()
	}
	return c.Context.Err()
}

func TestACallerSendsWhileACodecOrAContextBlocks(t *testing.T) {
	t.Parallel()
	started, open := make(chan int, 4), make(chan struct{})
	f, _ := served(t, stage.Each(func(_ context.Context, n int) (trappedResult, error) {
		if started <- n; n == 3 {
			<-open
		}
		return trappedResult{}, nil
	}), stage.Config{})
	p, release := newTrap(t)
	resultTrap.Store(p)
	p.armed.Store(true)
	send(bg, t, f, 1)
	receive(t, p.sprung)
	send(bg, t, f, 2)
	wantEqual(t, "started", receive(t, started)+receive(t, started), 3)
	release()

	p, release = newTrap(t)
	ctx, cancel := context.WithCancel(bg)
	send(trappedContext{ctx, p}, t, f, 3)
	receive(t, started)
	p.armed.Store(true)
	cancel()
	receive(t, p.sprung)
	send(bg, t, f, 4)
	wantEqual(t, "started", receive(t, started), 4)
	release()
	close(open)
}

// A trappedLog blocks on the warning about lost partitions.
type trappedLog struct{ *trap }

func (l trappedLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "lost partitions") {
		l.pass()
	}
	return len(line), nil
}

func TestAHostAnswersWhileItsLoggerBlocks(t *testing.T) {
	t.Parallel()
	p, _ := newTrap(t)
	p.armed.Store(true)
	here, started := hub(t, wagglenats.Config{Lease: 15 * time.Second}), make(chan struct{})
	var c cable
	h := always(stage.Each(func(ctx context.Context, _ int) (int, error) { close(started); <-ctx.Done(); return 0, ctx.Err() }))
	logged := stage.RuntimeConfig{Logger: slog.New(slog.NewTextHandler(trappedLog{p}, nil))}
	wagglenats.Exclusive(joinWith(t, logged, c.config(here.URL(), shortLease)).Node, "save", h, stage.Config{})
	outcome := send(bg, t, wagglenats.Exclusive(here.Node, "save", h, stage.Config{}), 0)
	receive(t, started)
	c.set(true)
	receive(t, p.sprung)
	c.set(false)
	wantErr(t, receive(t, outcome), wagglenats.ErrLeaseLost, stage.ErrOutcomeUnknown)
}

// A heavyPropagator gives each context that it makes a value, and counts those that are alive.
type heavyPropagator struct {
	trappedPropagator
	alive *atomic.Int32
}

func (p heavyPropagator) Extract(ctx context.Context, _ propagation.TextMapCarrier) context.Context {
	value := new([1024]byte)
	p.alive.Add(1)
	runtime.AddCleanup(value, func(int) { p.alive.Add(-1) }, 0)
	return context.WithValue(ctx, p, value)
}

func TestAContextThatARemoteHandlerKeepsHoldsOnlyItsOwnValues(t *testing.T) {
	t.Parallel()
	const calls, keepEvery = 500, 50
	var alive atomic.Int32
	var kept []context.Context
	f := wagglenats.Exclusive(join(t, wagglenats.Config{Propagator: heavyPropagator{alive: &alive}}).Node, "save",
		always(stage.Each(func(ctx context.Context, n int) (int, error) {
			if n%keepEvery == 0 {
				kept = append(kept, ctx)
			}
			return n, nil
		})), stage.Config{})
	var outcomes []<-chan error
	for n := range calls {
		outcomes = append(outcomes, send([]context.Context{bg, patient(t)}[n/keepEvery%2], t, f, n))
	}
	for _, outcome := range outcomes {
		wantOK(t, receive(t, outcome))
	}
	eventually(t, "only the kept ones are alive", func() bool { runtime.GC(); return alive.Load() == calls/keepEvery })
	runtime.KeepAlive(&kept)
}
