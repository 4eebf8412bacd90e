package wagglenats_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

const attemptStream = "waggle+default+attempts+jobs"

// oneAtATime declares a durable flow whose other jobs wait behind the one that runs.
func oneAtATime(n node, c wagglenats.DurableConfig, do func(context.Context, job) error) stage.Flow[int, string] {
	return wagglenats.Durable(n.Node, "jobs", stage.Exclusive(n.rt, "do", stage.Each(func(ctx context.Context, j job) (bool, error) {
		return true, do(ctx, j)
	}), stage.Config{}), c)
}

// enqueue stores the jobs 0 to count-1 on a new server.
func enqueue(t *testing.T, count int) (url string, js jetstream.JetStream) {
	here := hub(t, wagglenats.Config{StoreDir: t.TempDir()})
	f := durable(here, wagglenats.DurableConfig{}, nil)
	for n := range count {
		must(f.Call(patient(t), n))
	}
	return here.URL(), operator(t, here.URL())
}

func TestOnlyAStartedHandlerUsesAnAttempt(t *testing.T) {
	t.Parallel()
	const jobs = 50
	once := wagglenats.DurableConfig{Attempts: 1}
	for name, stop := range map[string]func(node, *cable){
		"Close times out":     func(n node, _ *cable) { _ = closeWithin(n.Node, ms) },
		"the node is cut off": func(_ node, c *cable) { c.set(true) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, js := enqueue(t, jobs)
			var c cable
			first, started := join(t, c.config(url, shortLease)), make(chan job, jobs)
			oneAtATime(first, once, func(_ context.Context, j job) error {
				started <- j
				<-t.Context().Done()
				return nil
			})
			stuck := receive(t, started)
			eventually(t, "others are prefetched", func() bool { return first.rt.Stats().InProgress > 10 })
			eventually(t, "the start is on record", func() bool { return stored(js, attemptStream) != 0 })
			stop(first, &c)

			oneAtATime(join(t, wagglenats.Config{URL: url, Lease: shortLease}), once, func(_ context.Context, j job) error {
				started <- j
				return nil
			})
			eventually(t, "no job is left", func() bool { return stored(js, jobStream) == 0 })
			wantEqual(t, "dead letters", stored(js, deadStream), 1)
			wantEqual(t, "jobs that ran", len(started), jobs-1)
			for range len(started) {
				if j := <-started; j.Attempt != 1 || j.ID == stuck.ID {
					t.Errorf("%+v ran, and the one that had started was %+v", j, stuck)
				}
			}
		})
	}
}

func TestDeliveriesThatNeverArriveUseNoAttempt(t *testing.T) {
	t.Parallel()
	url, js := enqueue(t, 1)
	consumer := must(js.CreateConsumer(bg, jobStream, jetstream.ConsumerConfig{Durable: "workers"}))
	for range 5 {
		wantOK(t, must(consumer.Next()).Nak())
	}
	ran := make(chan job, 1)
	durable(join(t, wagglenats.Config{URL: url}), wagglenats.DurableConfig{Attempts: 1}, func(_ context.Context, j job) error { ran <- j; return nil })
	wantEqual(t, "attempt", receive(t, ran).Attempt, 1)
	eventually(t, "nothing is left of it", func() bool { return stored(js, jobStream)+stored(js, attemptStream) == 0 })
}

// A crash would leave just what is on record, so nothing may be until the handler starts.
func TestAJobThatMayCrashItsNodeIsChargedAsItsHandlerStarts(t *testing.T) {
	t.Parallel()
	for _, remote := range []bool{false, true} {
		url, js := enqueue(t, 1)
		consumer := must(js.CreateConsumer(bg, jobStream, jetstream.ConsumerConfig{Durable: "workers"}))
		for range 3 {
			wantOK(t, must(consumer.Next()).Nak())
		}
		n := join(t, wagglenats.Config{URL: url, Lease: time.Hour}) // so that no tick corrects the record
		busy, free, charged := make(chan bool, 1), make(chan bool, 1), make(chan bool, 1)
		handler := stage.Each(func(_ context.Context, j job) (bool, error) {
			if j.ID == "" {
				busy <- true
				return <-free, nil
			}
			charged <- stored(js, attemptStream) == 1
			return true, nil
		})
		if remote {
			wagglenats.Durable(n.Node, "jobs", wagglenats.Shared(n.Node, "do", handler, stage.Config{}), wagglenats.DurableConfig{})
		} else {
			f := stage.Exclusive(n.rt, "do", handler, stage.Config{})
			wantOK(t, f.Send(bg, job{}, nil))
			receive(t, busy)
			wagglenats.Durable(n.Node, "jobs", f, wagglenats.DurableConfig{})
			eventually(t, "the job waits for the slot", func() bool { return n.rt.Stats().Waiting == 1 })
			early := stored(js, attemptStream)
			free <- true
			wantEqual(t, "attempts on record while it waited", early, 0)
		}
		wantEqual(t, "on record when the handler started", receive(t, charged), true)
		eventually(t, "nothing is left of it", func() bool { return stored(js, jobStream)+stored(js, attemptStream) == 0 })
	}
}

func TestAJobThatFindsNoNodeUsesNoAttempt(t *testing.T) {
	t.Parallel()
	url, js := enqueue(t, 1)
	n := join(t, wagglenats.Config{URL: url, Lease: shortLease, MaxWait: 50 * ms})
	wagglenats.Durable(n.Node, "jobs", wagglenats.Remote[job, int](n.Node, "far"), wagglenats.DurableConfig{Attempts: 1, Backoff: ms})
	eventually(t, "it has failed", func() bool { return n.rt.Stats().Failed > 0 })
	ran := make(chan job, 1)
	wagglenats.Shared(join(t, wagglenats.Config{URL: url}).Node, "far", stage.Each(func(_ context.Context, j job) (int, error) {
		ran <- j
		return 0, nil
	}), stage.Config{})
	wantEqual(t, "attempt", receive(t, ran).Attempt, 1)
	wantEqual(t, "dead letters", stored(js, deadStream), 0)
}

func TestAJobThatKillsItsNodesBecomesADeadLetterAndTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	const jobs, poison = 5, 0
	url, js := enqueue(t, jobs)
	var ran sync.Map
	for deaths := 0; stored(js, jobStream) > 0; deaths++ {
		if deaths > 8 {
			t.Fatalf("it has killed %d nodes", deaths)
		}
		c, died := new(cable), make(chan struct{})
		n := join(t, c.config(url, shortLease/2))
		oneAtATime(n, wagglenats.DurableConfig{Attempts: 1}, func(ctx context.Context, j job) error {
			if j.Value == poison {
				c.set(true)
				close(died)
				<-ctx.Done()
			}
			ran.Store(j.Value, true)
			return nil
		})
		eventually(t, "the node dies, or no job is left", func() bool {
			select {
			case <-died:
				return true
			default:
				return stored(js, jobStream) == 0
			}
		})
		_ = closeWithin(n.Node, ms)
	}
	for n := 1; n < jobs; n++ {
		if _, ok := ran.Load(n); !ok {
			t.Errorf("job %d never ran", n)
		}
	}
	if stored(js, deadStream) == 0 {
		t.Error("there is no dead letter")
	}
}

func TestARefusalInsideAJobUsesItsAttempt(t *testing.T) {
	t.Parallel()
	for _, refusal := range []error{waggle.ErrRoomFull, stage.ErrClosed, wagglenats.ErrNoNode} {
		url, js := enqueue(t, 1)
		ran := make(chan job, 100)
		durable(join(t, wagglenats.Config{URL: url}), wagglenats.DurableConfig{Attempts: 2, Backoff: ms}, func(_ context.Context, j job) error {
			ran <- j
			return fmt.Errorf("after the charge: %w", refusal)
		})
		eventually(t, "it is a dead letter", func() bool { return stored(js, deadStream) == 1 })
		wantEqual(t, "runs", len(ran), 2)
	}
}

func TestASlowJobRunsOnceUnderAnOperatorsShorterAckWait(t *testing.T) {
	t.Parallel()
	url, js := enqueue(t, 0)
	declare := func(do func(context.Context, job) error) (node, stage.Flow[int, string]) {
		n := join(t, wagglenats.Config{URL: url, Lease: time.Minute})
		return n, durable(n, wagglenats.DurableConfig{}, do)
	}
	first, _ := declare(nil)
	eventually(t, "there is a consumer", func() bool { _, err := js.Consumer(bg, jobStream, "workers"); return err == nil })
	wantOK(t, first.Close(patient(t)))
	c := must(js.Consumer(bg, jobStream, "workers")).CachedInfo().Config
	c.AckWait = shortLease
	must(js.UpdateConsumer(bg, jobStream, c))

	ran := make(chan job, 10)
	_, f := declare(func(_ context.Context, j job) error { ran <- j; time.Sleep(2 * shortLease); return nil })
	must(f.Call(patient(t), 0))
	eventually(t, "it is done", func() bool { return stored(js, jobStream) == 0 })
	wantEqual(t, "runs", len(ran), 1)
}
