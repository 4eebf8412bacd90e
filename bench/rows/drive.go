package rows

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// A variant is the kind of context that each operation comes with.
type variant string

const (
	background  variant = "background"
	cancellable variant = "cancellable" // each can be cancelled by itself, and none is
	targets     variant = "targets"     // that, and a class and a target, in no order

	// These are targets with far more labels. A gate or stage remembers 4,096 classes.
	manyClasses    variant = "1000-classes"
	tooManyClasses variant = "16000-classes"
	manyTenants    variant = "1000-tenants"
)

var variants = []variant{background, cancellable, targets}

func (v variant) name(row string) string { return row + "/ctx=" + string(v) }

// target returns a stage row's target, which is only for cancellable contexts.
func (v variant) target(ratio float64) float64 {
	if v != cancellable {
		return 0
	}
	return ratio
}

// contexts are made beforehand and taken in turn: a server has them either way.
// Their number is a power of two.
type contexts []context.Context

func (c contexts) of(i int) context.Context { return c[i&(len(c)-1)] }

func (v variant) contexts(b *testing.B) contexts {
	random, all := seeded(), make(contexts, 1024)
	if v == tooManyClasses {
		all = make(contexts, 1<<14)
	}
	for i := range all {
		all[i] = v.context(b, random, i) //nolint:fatcontext // none derives from another
	}
	return all
}

func (v variant) context(b *testing.B, random *rand.Rand, i int) context.Context {
	if v == background {
		return context.Background()
	}
	ctx, cancel := context.WithCancel(context.Background())
	b.Cleanup(cancel)
	if v == cancellable {
		return ctx
	}
	class := classes[random.IntN(len(classes))]
	work := waggle.Work{Class: class.name, Within: time.Minute + class.within}
	switch v {
	case manyClasses:
		work.Class = "GET /route/" + strconv.Itoa(i%1000)
	case tooManyClasses:
		work.Class = "GET /route/" + strconv.Itoa(i%16000)
	case manyTenants:
		work.Tenant = "customer-" + strconv.Itoa(i%1000)
	default:
	}
	return waggle.With(ctx, work)
}

var classes = []struct {
	name           string
	length, within time.Duration
}{
	{"lookup", 130 * time.Microsecond, 20 * time.Millisecond},
	{"search", 11 * time.Millisecond, 100 * time.Millisecond},
	{"report", 200 * time.Millisecond, time.Second},
}

// A tally counts operations down to the last.
type tally struct {
	_    [128]byte // the sender must not share a cache line with left
	left atomic.Int64
	done chan struct{}
	_    [128]byte
}

func newTally(n int) *tally {
	t := &tally{done: make(chan struct{})}
	t.left.Store(int64(n))
	return t
}

func (t *tally) finish() {
	if t.left.Add(-1) == 0 {
		close(t.done)
	}
}

// timeSends times b.N sends from one goroutine, until the last has finished.
func timeSends(b *testing.B, t *tally, send func(i int)) {
	b.ResetTimer()
	for i := range b.N {
		send(i)
	}
	<-t.done
	b.StopTimer()
}

// timeCalls times b.N calls, shared among callers that each wait for their answer.
func timeCalls(b *testing.B, callers int, call func(i int)) {
	var all sync.WaitGroup
	start := make(chan struct{})
	for first := range callers {
		all.Go(func() {
			<-start
			for i := first; i < b.N; i += callers {
				call(i)
			}
		})
	}
	b.ResetTimer()
	close(start)
	all.Wait()
	b.StopTimer()
}

// A weight is bytes of live objects and of stacks.
type weight struct{ heap, stack float64 }

func weigh() weight {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves pools and shrunken stacks behind
	runtime.ReadMemStats(&m)
	return weight{float64(m.HeapAlloc), float64(m.StackInuse)}
}

func (w weight) minus(v weight) weight { return weight{w.heap - v.heap, w.stack - v.stack} }

func (w weight) report(b *testing.B, waiters float64) {
	b.ReportMetric(w.heap/waiters, HeapBytes)
	b.ReportMetric(w.stack/waiters, StackBytes)
}

func await(ready func() bool) {
	for !ready() {
		time.Sleep(time.Millisecond)
	}
}
