package wagglenats_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// served returns a handler as another node sees it, and that node.
func served[I, O any](t *testing.T, h stage.Handler[I, O], c stage.Config) (stage.Flow[I, O], node) {
	t.Helper()
	here := hub(t, wagglenats.Config{})
	there := join(t, wagglenats.Config{URL: here.URL()})
	wagglenats.Serve(there.Node, "work", stage.Shared(there.rt, "inner", h, c))
	return wagglenats.Remote[I, O](here.Node, "work"), here
}

func TestLabelsAndTimesTravelThroughTwoHops(t *testing.T) {
	t.Parallel()
	type seen struct {
		Work             waggle.Work
		Target, Deadline time.Duration
	}
	here := hub(t, wagglenats.Config{})
	middle, far := join(t, wagglenats.Config{URL: here.URL()}), join(t, wagglenats.Config{URL: here.URL()})
	wagglenats.Shared(far.Node, "far", stage.Each(func(ctx context.Context, _ int) (seen, error) {
		target, _ := waggle.Target(ctx)
		deadline, _ := ctx.Deadline()
		return seen{waggle.From(ctx), time.Until(target), time.Until(deadline)}, nil
	}), stage.Config{})
	wagglenats.Shared(middle.Node, "middle", stage.Each(wagglenats.Remote[int, seen](middle.Node, "far").Call), stage.Config{})

	ctx, cancel := context.WithTimeout(bg, 2*time.Hour)
	defer cancel()
	ctx = waggle.With(ctx, waggle.Work{Class: "search", Within: time.Hour, Weight: 3, Tenant: "acme"})
	got := must(wagglenats.Remote[int, seen](here.Node, "middle").Call(ctx, 0))
	wantEqual(t, "tenant", got.Work.Tenant, "acme")
	wantEqual(t, "weight", got.Work.Weight, 3)
	wantEqual(t, "target", got.Target.Round(time.Minute), time.Hour)
	wantEqual(t, "deadline", got.Deadline.Round(time.Minute), 2*time.Hour)
	eventually(t, "the host counts the class", func() bool { return strings.Contains(fmt.Sprint(middle.rt.Stats().Classes), "search") })
}

func TestAnErrorKeepsItsStageTextAndSentinels(t *testing.T) {
	t.Parallel()
	f, _ := served(t, stage.Each(func(context.Context, int) (int, error) {
		return 0, fmt.Errorf("loading: %w", errors.Join(fs.ErrNotExist, errBoom))
	}), stage.Config{})
	_, err := f.Call(patient(t), 0)
	wantErr(t, err, fs.ErrNotExist, errBoom)
	wantEqual(t, "matches another", errors.Is(err, fs.ErrExist), false)
	wantEqual(t, "text", strings.HasPrefix(err.Error(), `stage "inner": loading: file does not exist`), true)
}

func TestAFailedRemoteBatchFailsWholeAndIsNotRetried(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	f, _ := served(t, stage.Batch(func(context.Context, []int, []stage.Result[int]) error {
		calls.Add(1)
		return errBoom
	}), stage.Config{MinCohort: 3, Linger: time.Minute})
	for _, outcome := range []<-chan error{send(bg, t, f, 0), send(bg, t, f, 1), send(bg, t, f, 2)} {
		wantErr(t, receive(t, outcome), errBoom)
	}
	wantEqual(t, "calls", calls.Load(), 1)
}

func TestCancellationReachesTheHandler(t *testing.T) {
	t.Parallel()
	started := make(chan struct{})
	f, _ := served(t, stage.Each(func(ctx context.Context, _ int) (int, error) {
		close(started)
		<-ctx.Done()
		return 0, errors.Join(errBoom, ctx.Err())
	}), stage.Config{})
	ctx, cancel := context.WithCancel(bg)
	outcome := send(ctx, t, f, 0)
	receive(t, started)
	cancel()
	wantErr(t, receive(t, outcome), errBoom, context.Canceled, stage.ErrOutcomeUnknown)
}

func TestValuesArriveAsTheyLeft(t *testing.T) {
	t.Parallel()
	type value struct {
		Text       string
		Big        uint64
		Inf        float64
		Zero, Nil  *int
		Empty, Not []int
		At         time.Time
		Addr       netip.Addr
		ByKey      map[[2]int]string
		Long       []bool
		Next       *value
	}
	f, _ := served(t, echo[value](), stage.Config{})
	in := value{
		Text: "caf\xe9", Big: math.MaxUint64, Inf: math.Inf(-1), Zero: new(0), Empty: []int{}, At: time.Unix(1e9, 123).UTC(),
		Addr: netip.MustParseAddr("::1"), ByKey: map[[2]int]string{{1, 2}: "a"}, Long: make([]bool, 140_000),
	}
	for range 40 {
		in = value{Next: new(in)}
	}
	if out := must(f.Call(patient(t), in)); !reflect.DeepEqual(out, in) {
		t.Error("the value changed on its way")
	}
}

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func TestACodecsFailureFailsOneOperationAndSaysIfItRan(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{Codec: jsonCodec{}})
	f := wagglenats.Shared(n.Node, "invert", stage.Each(func(_ context.Context, v any) (float64, error) { return 1 / v.(float64), nil }), stage.Config{})
	unsendable, unanswerable, fine := send(bg, t, f, any(math.NaN())), send(bg, t, f, any(0)), send(bg, t, f, any(2))
	wantText(t, receive(t, unsendable), "encoding", "NaN")
	wantErr(t, receive(t, unanswerable), stage.ErrOutcomeUnknown)
	wantOK(t, receive(t, fine))

	_, err := wagglenats.Remote[int, string](n.Node, "invert").Call(patient(t), 1)
	wantErr(t, err, stage.ErrOutcomeUnknown)
	wantText(t, err, "decoding a string")
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("got %q, want it to say %q", fmt.Sprint(got), part)
		}
	}
}

func TestValuesAreSplitToFitThePayloadLimit(t *testing.T) {
	t.Parallel()
	f, _ := served(t, echo[[]byte](), stage.Config{})
	var calls sync.WaitGroup
	for _, size := range []int{0, 1, 128 << 10, 1 << 20, 5 << 20} {
		calls.Go(func() {
			in := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(in)
			out, err := f.Call(patient(t), in)
			wantOK(t, err)
			wantEqual(t, "unchanged", bytes.Equal(out, in), true)
		})
	}
	calls.Wait()
	_, err := f.Call(patient(t), make([]byte, 64<<20))
	wantErr(t, err)
	wantText(t, err, "the most is 67108864")
}

func TestACohortTravelsAsOneMessage(t *testing.T) {
	t.Parallel()
	f, here := served(t, echo[int](), stage.Config{})
	must(f.Call(patient(t), 0))
	tap := must(nats.Connect(here.URL()))
	defer tap.Close()
	messages := must(tap.SubscribeSync("_INBOX.>"))
	wantOK(t, tap.Flush())

	const children = 500
	parent := stage.Shared(here.rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], _ int) stage.Next {
		for n := range children {
			stage.Spawn(op, f, n)
		}
		return op.Done(0, nil)
	}), stage.Config{})
	must(parent.Call(patient(t), 0))
	wantOK(t, tap.Flush())
	largest := 0
	for m, err := messages.NextMsg(0); err == nil; m, err = messages.NextMsg(0) {
		largest = max(largest, len(m.Data))
	}
	if leastEach := 11; largest < children*leastEach {
		t.Errorf("the largest message has %d bytes, too few for %d operations", largest, children)
	}
}

func TestAFullHostHoldsBackItsSender(t *testing.T) {
	t.Parallel()
	const room = 100
	here := hub(t, wagglenats.Config{})
	there := join(t, wagglenats.Config{URL: here.URL()})
	open := make(chan struct{})
	blocked := stage.Each(func(_ context.Context, n int) (int, error) { <-open; return n, nil })
	wagglenats.Shared(there.Node, "work", blocked, stage.Config{Limit: 10})
	f := wagglenats.Shared(here.Node, "work", blocked, stage.Config{Limit: 10, Room: room})

	var done sync.WaitGroup
	done.Add(room)
	for n := range room {
		wantOK(t, f.TrySend(bg, n, func(_ int, err error) { wantOK(t, err); done.Done() }))
	}
	wantErr(t, f.TrySend(bg, 0, nil), waggle.ErrRoomFull)
	eventually(t, "the host has twice its limit", func() bool { return there.rt.Stats().InProgress >= 20 })
	wantEqual(t, "at the host", there.rt.Stats().InProgress, 20)
	close(open)
	done.Wait()
}

func TestSharedWorkGoesToTheNodesThatHaveRoom(t *testing.T) {
	t.Parallel()
	const sends = 1000
	here, stuck := hub(t, wagglenats.Config{}), make(chan struct{})
	defer close(stuck)
	var ran [3]atomic.Int32
	for i := range ran {
		wagglenats.Shared(join(t, wagglenats.Config{URL: here.URL()}).Node, "work", stage.Each(func(_ context.Context, n int) (int, error) {
			if ran[i].Add(1); i == 0 && n >= 0 {
				<-stuck
			}
			return n, nil
		}), stage.Config{Limit: 8})
	}
	f := wagglenats.Shared(here.Node, "work", echo[int](), stage.Config{})
	eventually(t, "each node has had a call", func() bool {
		must(f.Call(patient(t), -1))
		return min(ran[0].Load(), ran[1].Load(), ran[2].Load()) > 0
	})
	var done atomic.Int32
	for n := range sends {
		wantOK(t, f.Send(bg, n, func(int, error) { done.Add(1) }))
	}
	eventually(t, "all but the stuck node's window are done", func() bool { return done.Load() >= sends-16 })
}

func TestWorkWaitsForANodeAndThenDoesNotRun(t *testing.T) {
	t.Parallel()
	here := hub(t, wagglenats.Config{Lease: shortLease, MaxWait: 2 * time.Second})
	there := join(t, wagglenats.Config{URL: here.URL()})
	late, never := wagglenats.Remote[int, int](here.Node, "late"), wagglenats.Remote[int, int](here.Node, "never")
	first, second := send(bg, t, late, 0), send(bg, t, never, 0)
	misdeclared := send(bg, t, wagglenats.Remote[int, int](here.Node, "keyed"), 0)

	wagglenats.Shared(there.Node, "late", echo[int](), stage.Config{})
	wagglenats.Partitioned(there.Node, "keyed", itself, always(echo[int]()), stage.Config{})
	ctx, cancel := context.WithTimeout(bg, 50*ms)
	defer cancel()
	_, err := never.Call(ctx, 0)
	wantErr(t, err, context.DeadlineExceeded)

	wantOK(t, receive(t, first))
	wantErr(t, receive(t, second), wagglenats.ErrNoNode)
	wantText(t, receive(t, misdeclared), "no node", "shared", "in 64 partitions")
}

func TestACycleThroughTwoNodesFailsAtOnce(t *testing.T) {
	t.Parallel()
	here := join(t, wagglenats.Config{Runs: []string{"a"}})
	there := join(t, wagglenats.Config{URL: here.URL(), Runs: []string{"b"}})
	var entrance flow
	for _, n := range []node{there, here} {
		var a, b flow
		declared := make(chan struct{})
		calling := func(f *flow) func(stage.Partition) handler {
			return always(stage.Each(func(ctx context.Context, n int) (int, error) { <-declared; return f.Call(ctx, n) }))
		}
		a = wagglenats.Exclusive(n.Node, "a", calling(&b), stage.Config{})
		b = wagglenats.Exclusive(n.Node, "b", calling(&a), stage.Config{})
		close(declared)
		entrance = a
	}
	err := receive(t, send(bg, t, entrance, 0))
	wantErr(t, err, stage.ErrCycle, stage.ErrOutcomeUnknown)
	wantText(t, err, "a -> b -> a")
}

func TestANodeMayHaveTwoFlowsToOneName(t *testing.T) {
	t.Parallel()
	arrived, open := make(chan int), make(chan struct{})
	first, here := served(t, stage.Each(func(_ context.Context, n int) (int, error) { arrived <- n; <-open; return n, nil }), stage.Config{})
	one := send(bg, t, first, 1)
	receive(t, arrived)
	two := send(bg, t, wagglenats.Remote[int, int](here.Node, "work"), 2)
	receive(t, arrived)
	close(open)
	wantOK(t, errors.Join(receive(t, one), receive(t, two)))
}

func TestNATSNeverHoldsMoreThanALinksCredit(t *testing.T) {
	t.Parallel()
	const credit = 4 << 20
	here := hub(t, wagglenats.Config{Lease: 5 * time.Second})
	var c cable
	wagglenats.Shared(join(t, c.config(here.URL(), 0)).Node, "work", echo[[]byte](), stage.Config{})
	f := wagglenats.Remote[[]byte, []byte](here.Node, "work")
	must(f.Call(patient(t), nil))
	tap := must(nats.Connect(here.URL()))
	defer tap.Close()
	frames := must(tap.SubscribeSync("_INBOX.>"))
	wantOK(t, tap.Flush())

	c.set(true)
	var outcomes []<-chan error
	for range 8 {
		outcomes = append(outcomes, send(bg, t, f, make([]byte, credit/4)))
	}
	published := func() int { _, bytes, _ := frames.Pending(); return bytes }
	eventually(t, "the credit is spent", func() bool { return published() >= credit/2 })
	time.Sleep(100 * ms)
	if published() > credit+1024 {
		t.Errorf("%d bytes were sent to a host that reads nothing", published())
	}
	c.set(false)
	for _, outcome := range outcomes {
		wantOK(t, receive(t, outcome))
	}
}

func TestAnErrorKeepsWhatOnlyItsMethodsTell(t *testing.T) {
	t.Parallel()
	_, missing := os.Open(filepath.Join(t.TempDir(), "missing"))
	f, _ := served(t, stage.Each(func(context.Context, int) (int, error) {
		return 0, missing
	}), stage.Config{})
	_, err := f.Call(patient(t), 0)
	wantErr(t, err, fs.ErrNotExist)
}

func TestAHostCountsNoRefusalForWorkThatItTakes(t *testing.T) {
	t.Parallel()
	here, open := hub(t, wagglenats.Config{}), make(chan struct{})
	defer close(open)
	there := join(t, wagglenats.Config{URL: here.URL()})
	wagglenats.Shared(there.Node, "work", stage.Each(func(_ context.Context, n int) (int, error) { <-open; return n, nil }), stage.Config{Room: 1})
	f := wagglenats.Remote[int, int](here.Node, "work")
	for n := range 3 {
		send(bg, t, f, n)
	}
	eventually(t, "the host has them all", func() bool { return there.rt.Stats().InProgress == 3 })
	wantEqual(t, "refusals", there.rt.Stats().Refused.Total(), 0)
}

func TestAnOperationOnItsOwnNodeCountsOnce(t *testing.T) {
	t.Parallel()
	n, started, open := join(t, wagglenats.Config{}), make(chan int, 2), make(chan struct{})
	f := stage.Then(wagglenats.Shared(n.Node, "parse", echo[int](), stage.Config{}),
		wagglenats.Exclusive(n.Node, "save", always(stage.Each(func(_ context.Context, n int) (int, error) {
			started <- n
			<-open
			return n, []error{nil, errBoom}[n]
		})), stage.Config{}))
	good, bad := send(bg, t, f, 0), send(bg, t, f, 1)
	receive(t, started)
	wantEqual(t, "in progress", n.rt.Stats().InProgress, 2)
	close(open)
	wantOK(t, receive(t, good))
	wantErr(t, receive(t, bad), errBoom)
	wantOK(t, n.Close(patient(t)))
	s := n.rt.Stats()
	wantEqual(t, "counts", s.Counts, waggle.Counts{Arrived: 2, Accepted: 2, Finished: 1, Failed: 1})
	wantEqual(t, "timed", s.Latency.Count(), 2)
	wantEqual(t, "in progress", s.InProgress, 0)
}

func TestAValueThatContainsItselfFailsOneOperation(t *testing.T) {
	t.Parallel()
	type tree struct {
		Parent   *tree
		Children map[string][]*tree
	}
	f, _ := served(t, echo[*tree](), stage.Config{})
	root := &tree{Children: map[string][]*tree{"a": {{}, nil}}}
	wantOK(t, receive(t, send(bg, t, f, root)))
	root.Children["a"][0].Parent = root
	wantText(t, receive(t, send(bg, t, f, root)), "contains itself")
}
