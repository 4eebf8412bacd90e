package wagglenats_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

type job = wagglenats.Job[int]

func durable(n node, c wagglenats.DurableConfig, do func(context.Context, job) error) stage.Flow[int, string] {
	return wagglenats.Durable(n.Node, "jobs", stage.Shared(n.rt, "do", stage.Each(func(ctx context.Context, j job) (bool, error) {
		return true, do(ctx, j)
	}), stage.Config{}), c)
}

func TestAJobIsRetriedUnderOneIDAndThenBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{StoreDir: t.TempDir(), Codec: jsonCodec{}})
	tap := must(nats.Connect(n.URL()))
	defer tap.Close()
	dead := must(tap.SubscribeSync(n.DeadLetters("jobs")))
	wantOK(t, tap.Flush())

	attempts := make(chan job, 10)
	f := durable(n, wagglenats.DurableConfig{Attempts: 3, Backoff: ms}, func(ctx context.Context, j job) error {
		wantEqual(t, "tenant", waggle.From(ctx).Tenant, "acme")
		attempts <- j
		panic("no\r\ngood")
	})
	id := must(f.Call(waggle.With(patient(t), waggle.Work{Tenant: "acme"}), 7))
	letter := must(dead.NextMsg(forever))
	wantEqual(t, "value", string(letter.Data), "7")
	wantEqual(t, "id", letter.Header.Get(wagglenats.IDHeader), id)
	wantText(t, letter.Header.Get(wagglenats.ErrorHeader), `no\r\ngood`)
	wantEqual(t, "attempts", len(attempts), 3)
	for attempt := 1; attempt <= 3; attempt++ {
		wantEqual(t, "job", <-attempts, job{ID: id, Attempt: attempt, Value: 7})
	}
}

func TestStoredJobsOutliveARestartAndAreBounded(t *testing.T) {
	t.Parallel()
	dir, c := t.TempDir(), wagglenats.DurableConfig{MaxJobs: 3}
	ran := make(chan int, 3)
	do := func(_ context.Context, j job) error { ran <- j.Value; return nil }
	before := hub(t, wagglenats.Config{StoreDir: dir})
	f := durable(before, c, do)
	for _, n := range []int{1, 2, 4} {
		must(f.Call(patient(t), n))
	}
	wantErr(t, receive(t, send(bg, t, f, 8)), waggle.ErrRoomFull)
	wantOK(t, before.Close(patient(t)))

	durable(join(t, wagglenats.Config{StoreDir: dir}), c, do)
	wantEqual(t, "sum", receive(t, ran)+receive(t, ran)+receive(t, ran), 7)
}

func TestAJobTooLargeForNATSIsRefused(t *testing.T) {
	t.Parallel()
	n := hub(t, wagglenats.Config{StoreDir: t.TempDir()})
	f := wagglenats.Durable(n.Node, "jobs", stage.Shared(n.rt, "do", echo[wagglenats.Job[[]byte]](), stage.Config{}), wagglenats.DurableConfig{})
	large, small := send(bg, t, f, make([]byte, 1<<20)), send(bg, t, f, make([]byte, 1<<19))
	wantText(t, receive(t, large), "max_payload")
	wantOK(t, receive(t, small))
}

func TestASlowJobRunsOnce(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{StoreDir: t.TempDir(), Lease: shortLease})
	finished := make(chan error, 2)
	must(durable(n, wagglenats.DurableConfig{}, func(_ context.Context, j job) error {
		wantEqual(t, "attempt", j.Attempt, 1)
		time.Sleep(2 * shortLease)
		finished <- nil
		return nil
	}).Call(patient(t), 0))
	wantOK(t, receive(t, finished))
}

func TestTheJobsOfANodeThatIsCutOffGoToAnother(t *testing.T) {
	t.Parallel()
	const jobs = 200
	here := hub(t, wagglenats.Config{StoreDir: t.TempDir(), Lease: shortLease})
	var c cable
	var held, ran sync.Map
	count := func(m *sync.Map) (n int) {
		for range m.Range {
			n++
		}
		return n
	}
	durable(join(t, c.config(here.URL(), shortLease)), wagglenats.DurableConfig{}, func(_ context.Context, j job) error {
		held.Store(j.ID, true)
		<-t.Context().Done()
		return nil
	})
	f := durable(here, wagglenats.DurableConfig{}, nil)
	for n := range jobs {
		wantOK(t, f.Send(bg, n, func(_ string, err error) { wantOK(t, err) }))
	}
	eventually(t, "the first node has them all", func() bool { return count(&held) == jobs })
	c.set(true)
	durable(join(t, wagglenats.Config{URL: here.URL(), Lease: shortLease}), wagglenats.DurableConfig{}, func(_ context.Context, j job) error {
		if _, same := held.Load(j.ID); !same {
			t.Errorf("job %d has a new ID", j.Value)
		}
		ran.Store(j.Value, true)
		return nil
	})
	eventually(t, "the second node has run them all", func() bool { return count(&ran) == jobs })
}

func TestALowerMaxJobsDropsNoStoredJob(t *testing.T) {
	t.Parallel()
	const jobs = 10
	here := hub(t, wagglenats.Config{StoreDir: t.TempDir()})
	f := durable(here, wagglenats.DurableConfig{}, nil)
	for n := range jobs {
		must(f.Call(patient(t), n))
	}
	ran := make(chan int, jobs)
	durable(join(t, wagglenats.Config{URL: here.URL()}), wagglenats.DurableConfig{MaxJobs: 2}, func(_ context.Context, j job) error {
		ran <- j.Value
		return nil
	})
	for range jobs {
		receive(t, ran)
	}
}

func TestClosingCostsNoJobItsAttempt(t *testing.T) {
	t.Parallel()
	const jobs = 100
	once := wagglenats.DurableConfig{Attempts: 1}
	for name, closeIt := range map[string]func(node){
		"the node":         func(n node) { go n.Close(bg) },
		"only its runtime": func(n node) { wantOK(t, n.rt.Close(bg)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			here, ran := hub(t, wagglenats.Config{StoreDir: t.TempDir()}), make(chan int, jobs)
			do := func(_ context.Context, j job) error { ran <- j.Value; return nil }
			f, leaver := durable(here, once, nil), join(t, wagglenats.Config{URL: here.URL()})
			durable(leaver, once, do)
			must(f.Call(patient(t), 0))
			receive(t, ran)
			closeIt(leaver) // while its request for more jobs is still open
			for n := range jobs {
				must(f.Call(patient(t), n))
			}
			durable(join(t, wagglenats.Config{URL: here.URL()}), once, do)
			for range jobs {
				receive(t, ran)
			}
		})
	}
}

func TestJobsThatWaitForASmallFlowRunOnce(t *testing.T) {
	t.Parallel()
	const jobs = 4
	here := hub(t, wagglenats.Config{StoreDir: t.TempDir()})
	f := durable(here, wagglenats.DurableConfig{}, nil)
	for n := range jobs {
		must(f.Call(patient(t), n))
	}
	started, open := make(chan job, 100), make(chan struct{})
	start := func() {
		n := join(t, wagglenats.Config{URL: here.URL(), Lease: shortLease})
		wagglenats.Durable(n.Node, "jobs", stage.Exclusive(n.rt, "do", stage.Each(func(_ context.Context, j job) (bool, error) {
			started <- j
			<-open
			return true, nil
		}), stage.Config{Room: 1}), wagglenats.DurableConfig{})
	}
	start()
	receive(t, started)
	start()
	time.Sleep(3 * shortLease / 2)
	close(open)
	for range jobs - 1 {
		wantEqual(t, "attempt", receive(t, started).Attempt, 1)
	}
}

func TestASkippedJobIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{StoreDir: t.TempDir()})
	var attempts atomic.Int32
	f := durable(n, wagglenats.DurableConfig{MaxJobs: 1, Backoff: ms}, func(_ context.Context, j job) error {
		if j.Value == 1 {
			attempts.Add(1)
		}
		return stage.ErrSkip
	})
	must(f.Call(patient(t), 1))
	eventually(t, "the job has left the queue", func() bool { return receive(t, send(bg, t, f, 2)) == nil })
	wantEqual(t, "attempts", attempts.Load(), 1)
}
