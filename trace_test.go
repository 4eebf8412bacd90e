package waggle_test

import (
	"context"
	"testing"

	"github.com/waggle/waggle"
)

type brokenTracer struct{}

func (brokenTracer) Trace(context.Context, waggle.Visit) (context.Context, func(error)) {
	panic("oops")
}

func TestATracersPanicLosesNoSlot(t *testing.T) {
	g := waggle.NewGate(waggle.Config{Tracer: brokenTracer{}})
	defer func() {
		if s := g.Stats(); recover() != "oops" || s.Running != 0 || s.Failed != 1 {
			t.Errorf("%d slots are in use, and the counts are %+v", s.Running, s.Counts)
		}
	}()
	_, _ = g.Enter(background)
}
