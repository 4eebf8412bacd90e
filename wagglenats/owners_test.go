package wagglenats_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

const partitions, keys = 6, 30

type event struct{ Key, Number int }

// A ledger stands for a store that all nodes share. It takes a write from an
// owner that has been replaced as a fault, where a real one would refuse it.
type ledger struct {
	t *testing.T

	mu     sync.Mutex
	tokens [partitions]uint64
	owners [partitions]string
	next   [keys]int // one more than the last number
	writes int
}

func (l *ledger) stage(n node, name string) stage.Flow[event, event] {
	return wagglenats.Partitioned(n.Node, "ledger", func(e event) int { return e.Key }, func(p stage.Partition) stage.Handler[event, event] {
		l.mu.Lock()
		defer l.mu.Unlock()
		if p.Token <= l.tokens[p.Index] {
			l.t.Errorf("partition %d got token %d after %d", p.Index, p.Token, l.tokens[p.Index])
		}
		l.tokens[p.Index], l.owners[p.Index] = p.Token, name
		return stage.Each(func(_ context.Context, e event) (event, error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if p.Token != l.tokens[p.Index] || e.Number < l.next[e.Key] {
				l.t.Errorf("%s ran %v with token %d; the ledger is at number %d and token %d", name, e, p.Token, l.next[e.Key], l.tokens[p.Index])
			}
			l.next[e.Key] = e.Number + 1
			l.writes++
			return e, nil
		})
	}, stage.Config{Partitions: partitions, Room: 256})
}

func (l *ledger) awaitOwners(want map[string]int) {
	l.t.Helper()
	eventually(l.t, "the partitions are shared out", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		got := map[string]int{}
		for _, owner := range l.owners {
			got[owner]++
		}
		return maps.Equal(got, want)
	})
}

func (l *ledger) awaitShares(want map[string]int) {
	l.t.Helper()
	l.awaitOwners(want)
	before := l.written()
	eventually(l.t, "work goes on", func() bool { return l.written() > before+1000 })
}

func (l *ledger) written() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes
}

// flood sends numbered events until stop, which counts their outcomes.
func flood(t *testing.T, f stage.Flow[event, event]) (stop func() (succeeded, unknown int)) {
	var stopped atomic.Bool
	var good, lost atomic.Int64
	var all sync.WaitGroup
	all.Go(func() {
		for n := 0; !stopped.Load(); n++ {
			if n%100 == 0 {
				time.Sleep(2 * ms) // leaves the CPU to other tests
			}
			all.Add(1)
			wantOK(t, f.Send(bg, event{n % keys, n / keys}, func(_ event, err error) {
				defer all.Done()
				if errors.Is(err, stage.ErrOutcomeUnknown) {
					lost.Add(1)
				} else if wantOK(t, err); err == nil {
					good.Add(1)
				}
			}))
		}
	})
	return func() (int, int) {
		stopped.Store(true)
		all.Wait()
		return int(good.Load()), int(lost.Load())
	}
}

func TestPartitionsMoveAsNodesComeAndGoAndEachKeyKeepsItsOrder(t *testing.T) {
	t.Parallel()
	l, here := &ledger{t: t}, hub(t, wagglenats.Config{})
	start := func(name string) node {
		n := join(t, wagglenats.Config{URL: here.URL()})
		l.stage(n, name)
		return n
	}
	stop := flood(t, l.stage(here, "hub"))
	a := start("a")
	l.awaitShares(map[string]int{"a": 6})
	b := start("b")
	l.awaitShares(map[string]int{"a": 3, "b": 3})
	start("c")
	l.awaitShares(map[string]int{"a": 2, "b": 2, "c": 2})
	wantOK(t, a.Close(patient(t)))
	l.awaitShares(map[string]int{"b": 3, "c": 3})
	wantOK(t, b.Close(patient(t)))
	l.awaitShares(map[string]int{"c": 6})
	succeeded, unknown := stop()
	wantEqual(t, "unknown outcomes", unknown, 0)
	wantEqual(t, "writes", l.written(), succeeded)
}

// A cable is a node's way to NATS, which a test can cut.
type cable struct {
	mu    sync.Mutex
	conn  net.Conn
	isCut bool
}

func (c *cable) config(url string, lease time.Duration) wagglenats.Config {
	return wagglenats.Config{URL: url, Lease: lease, Options: []nats.Option{
		nats.SetCustomDialer(c), nats.ReconnectWait(10 * ms), nats.ReconnectJitter(0, 0), nats.Timeout(forever),
	}}
}

func (c *cable) Dial(network, address string) (_ net.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut {
		return nil, errors.New("the cable is cut")
	}
	conn, err := new(net.Dialer).DialContext(bg, network, address)
	if err == nil {
		c.conn = conn
	}
	return conn, err
}

func (c *cable) set(isCut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut = isCut; isCut {
		c.conn.Close()
	}
}

func TestMessagesLostWithAConnectionAreSentAgainAndRunOnce(t *testing.T) {
	t.Parallel()
	l, server := &ledger{t: t}, hub(t, wagglenats.Config{})
	var cables [2]cable
	l.stage(join(t, cables[0].config(server.URL(), 0)), "a")
	c := cables[1].config(server.URL(), 0)
	c.CallsOnly = true
	stop := flood(t, l.stage(join(t, c), "caller"))
	for round := range 6 {
		l.awaitShares(map[string]int{"a": 6})
		cables[round%2].set(true)
		cables[round%2].set(false)
	}
	succeeded, unknown := stop()
	wantEqual(t, "unknown outcomes", unknown, 0)
	wantEqual(t, "writes", l.written(), succeeded)
}

func TestANodeThatIsCutOffIsReplacedAndLaterRejoins(t *testing.T) {
	t.Parallel()
	l, here := &ledger{t: t}, hub(t, wagglenats.Config{Lease: shortLease})
	var c cable
	l.stage(join(t, c.config(here.URL(), shortLease)), "a")
	l.stage(join(t, wagglenats.Config{URL: here.URL(), Lease: shortLease}), "b")
	stop := flood(t, l.stage(here, "hub"))
	l.awaitShares(map[string]int{"a": 3, "b": 3})
	c.set(true)
	l.awaitShares(map[string]int{"b": 6})
	c.set(false)
	l.awaitShares(map[string]int{"a": 3, "b": 3})
	if succeeded, unknown := stop(); unknown == 0 || l.written() < succeeded || l.written() > succeeded+unknown {
		t.Errorf("%d writes, for %d successes and %d unknown outcomes", l.written(), succeeded, unknown)
	}
}

func TestAnOwnerThatLosesItsLeaseStartsNothingMore(t *testing.T) {
	t.Parallel()
	here := hub(t, wagglenats.Config{}) // whose link outlasts the owner's lease
	var c cable
	ran := make(chan stage.Partition, 3)
	declare := func(n node) flow {
		return wagglenats.Exclusive(n.Node, "save", func(p stage.Partition) handler {
			return stage.Each(func(ctx context.Context, n int) (int, error) {
				if ran <- p; n == 0 {
					<-ctx.Done()
					c.set(false)
				}
				return n, ctx.Err()
			})
		}, stage.Config{})
	}
	owner := join(t, c.config(here.URL(), shortLease))
	declare(owner)
	f := declare(here)
	running, waiting := send(bg, t, f, 0), send(bg, t, f, 1)
	first := receive(t, ran)
	eventually(t, "both are at the owner", func() bool { return owner.rt.Stats().InProgress == 2 })
	c.set(true)

	wantErr(t, receive(t, running), wagglenats.ErrLeaseLost, stage.ErrOutcomeUnknown)
	wantOK(t, receive(t, waiting))
	if second := receive(t, ran); second.Token <= first.Token {
		t.Errorf("it ran under token %d, and the lost one was %d", second.Token, first.Token)
	}
}

func TestAHandoverWaitsForAParentWhoseChildIsInTheSamePartition(t *testing.T) {
	t.Parallel()
	here := hub(t, wagglenats.Config{})
	started, goOn, built := make(chan struct{}), make(chan struct{}), make(chan struct{}, 2)
	declare := func(n node) flow {
		var f atomic.Pointer[flow]
		f.Store(new(wagglenats.Partitioned(n.Node, "tree", itself, func(stage.Partition) handler {
			built <- struct{}{}
			return stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
				if n > 0 {
					return op.Done(n, nil)
				}
				close(started)
				<-goOn
				child := stage.Spawn(op, *f.Load(), 7)
				return op.Join(func() stage.Next { return op.Done(child.Result()) })
			})
		}, stage.Config{Partitions: 1})))
		return *f.Load()
	}
	old := join(t, wagglenats.Config{URL: here.URL()})
	declare(old)
	outcome := send(bg, t, declare(here), 0)
	receive(t, started)
	receive(t, built)
	declare(join(t, wagglenats.Config{URL: here.URL()}))
	closed := make(chan error)
	go func() { closed <- old.Close(patient(t)) }()
	select {
	case <-built:
		t.Error("the next owner began while the last was at work")
	case <-time.After(500 * ms):
	}
	close(goOn)
	wantOK(t, receive(t, outcome))
	wantOK(t, receive(t, closed))
	receive(t, built)
}

func TestAConstructorThatPanicsIsTriedAgain(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	var log strings.Builder
	n := joinWith(t, stage.RuntimeConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))}, wagglenats.Config{Lease: shortLease})
	f := wagglenats.Exclusive(n.Node, "save", func(stage.Partition) handler {
		if !mended.Load() {
			panic("the store is down")
		}
		return echo[int]()
	}, stage.Config{})
	wantText(t, receive(t, send(bg, t, f, 0)), "the store is down")
	mended.Store(true)
	eventually(t, "a call succeeds", func() bool { return receive(t, send(bg, t, f, 0)) == nil })
	wantOK(t, n.Close(patient(t)))
	wantText(t, log.String(), "constructor panicked", "the store is down")
}

func TestTokensGoOnRisingAfterATemporaryStoreIsGone(t *testing.T) {
	t.Parallel()
	var last uint64
	for range 2 {
		n := join(t, wagglenats.Config{})
		token := must(wagglenats.Exclusive(n.Node, "save", func(p stage.Partition) stage.Handler[int, uint64] {
			return stage.Each(func(context.Context, int) (uint64, error) { return p.Token, nil })
		}, stage.Config{}).Call(patient(t), 0))
		if token <= last {
			t.Errorf("token %d came after %d", token, last)
		}
		last = token
		wantOK(t, n.Close(patient(t)))
	}
}

func TestCallersOfTheLastOwnerGetAnOutcomeWhileItLeaves(t *testing.T) {
	t.Parallel()
	here := hub(t, wagglenats.Config{MaxWait: 300 * ms})
	there, started := join(t, wagglenats.Config{URL: here.URL()}), make(chan struct{})
	deaf := always(stage.Each(func(context.Context, int) (int, error) {
		close(started)
		<-t.Context().Done()
		return 0, nil
	}))
	first := send(bg, t, wagglenats.Exclusive(there.Node, "save", deaf, stage.Config{}), 0)
	receive(t, started)
	ended, cancel := context.WithCancel(bg)
	cancel()
	wantErr(t, there.rt.Close(ended), context.Canceled) // and not the node, which lives on
	wantErr(t, receive(t, first), stage.ErrClosed, stage.ErrOutcomeUnknown)
	wantErr(t, receive(t, send(bg, t, wagglenats.Exclusive(here.Node, "save", deaf, stage.Config{}), 1)), wagglenats.ErrNoNode)
}

func TestANodeLetsGoOfTheStateOfAPartitionThatHasMoved(t *testing.T) {
	t.Parallel()
	var freed atomic.Int32
	url, built := hub(t, wagglenats.Config{}).URL(), make(chan struct{}, 3)
	start := func() {
		wagglenats.Partitioned(join(t, wagglenats.Config{URL: url}).Node, "stock", itself, func(stage.Partition) handler {
			state := new([100]int)
			runtime.AddCleanup(state, func(int) { freed.Add(1) }, 0)
			built <- struct{}{}
			return stage.Each(func(_ context.Context, n int) (int, error) { return state[n], nil })
		}, stage.Config{Partitions: 2})
	}
	start()
	receive(t, built)
	receive(t, built)
	start()
	receive(t, built)
	eventually(t, "the state is freed", func() bool { runtime.GC(); return freed.Load() == 1 })
}

func TestTimeSpentWaitingForTheLinkCountsAgainstADeadline(t *testing.T) {
	t.Parallel()
	here := hub(t, wagglenats.Config{})
	var c cable
	wagglenats.Shared(join(t, c.config(here.URL(), 0)).Node, "work", stage.Each(func(ctx context.Context, _ int) (time.Time, error) {
		deadline, _ := ctx.Deadline()
		return deadline, nil
	}), stage.Config{})
	f := wagglenats.Remote[int, time.Time](here.Node, "work")
	must(f.Call(patient(t), 0))

	const outage = 500 * ms
	c.set(true)
	time.AfterFunc(outage, func() { c.set(false) })
	ctx := patient(t)
	deadline, _ := ctx.Deadline()
	if gained := must(f.Call(ctx, 0)).Sub(deadline); gained < 0 || gained >= outage {
		t.Errorf("the deadline moved by %v", gained)
	}
}

func TestWorkThatAnOwnerGivesUpOnBeforeItBeginsGoesToTheNext(t *testing.T) {
	t.Parallel()
	here, started := hub(t, wagglenats.Config{}), make(chan struct{})
	old := join(t, wagglenats.Config{URL: here.URL()})
	wagglenats.Exclusive(old.Node, "save", always(stage.Each(func(context.Context, int) (int, error) {
		close(started)
		<-t.Context().Done()
		return 0, nil
	})), stage.Config{})
	f := wagglenats.Exclusive(here.Node, "save", always(echo[int]()), stage.Config{})
	running, waiting := send(bg, t, f, 0), send(bg, t, f, 1)
	receive(t, started)
	eventually(t, "both are at the owner", func() bool { return old.rt.Stats().InProgress == 2 })
	wagglenats.Exclusive(join(t, wagglenats.Config{URL: here.URL()}).Node, "save", always(echo[int]()), stage.Config{})
	wantErr(t, closeWithin(old.Node, ms), context.DeadlineExceeded)
	wantErr(t, receive(t, running), stage.ErrOutcomeUnknown)
	wantOK(t, receive(t, waiting))
}
