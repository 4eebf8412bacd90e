package wagglenats_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

func wantInterrupted(t *testing.T, err error) {
	t.Helper()
	wantErr(t, err, waggle.ErrInterrupted)
	_, isRefusal := errors.AsType[*waggle.OverloadError](err)
	if isRefusal || errors.Is(err, waggle.ErrOverloaded) || errors.Is(err, waggle.ErrRoomFull) {
		t.Errorf("%q is a refusal, though work ran", err)
	}
}

func TestARefusalInsideARemoteHandlerIsNoRefusalAndIsNotRetried(t *testing.T) {
	t.Parallel()
	here := join(t, wagglenats.Config{Runs: []string{"relay"}})
	var runs atomic.Int32
	charge := stage.Each(func(context.Context, int) (int, error) {
		runs.Add(1)
		return 0, fmt.Errorf("saving: %w", errors.Join(errBoom, &waggle.OverloadError{Reason: waggle.ErrRoomFull}))
	})
	declare := func(n node) (shared, exclusive flow) {
		return wagglenats.Shared(n.Node, "shared", charge, stage.Config{}), wagglenats.Exclusive(n.Node, "exclusive", always(charge), stage.Config{})
	}
	for range 2 {
		declare(join(t, wagglenats.Config{URL: here.URL()}))
	}
	shared, exclusive := declare(here)
	for i, f := range []flow{shared, exclusive, wagglenats.Shared(here.Node, "relay", stage.Each(shared.Call), stage.Config{})} {
		_, err := f.Call(patient(t), 0)
		wantInterrupted(t, err)
		wantErr(t, err, errBoom)
		wantEqual(t, "runs", int(runs.Load()), i+1)
	}
}

func TestAFullQueueIsARefusalOnlyIfNoEarlierStageRan(t *testing.T) {
	t.Parallel()
	n := hub(t, wagglenats.Config{StoreDir: t.TempDir()})
	f := durable(n, wagglenats.DurableConfig{MaxJobs: 1}, nil)
	must(f.Call(patient(t), 0))
	wantErr(t, receive(t, send(bg, t, f, 0)), waggle.ErrOverloaded, waggle.ErrRoomFull)
	wantInterrupted(t, receive(t, send(bg, t, stage.Then(stage.Shared(n.rt, "charge", echo[int](), stage.Config{}), f), 0)))
}

func TestABusyHostShedsOnlyWorkThatHasNotBegun(t *testing.T) {
	t.Parallel()
	const ahead = 1000
	here, open := hub(t, wagglenats.Config{}), make(chan struct{})
	there := join(t, wagglenats.Config{URL: here.URL()})
	save := stage.Exclusive(there.rt, "save", stage.Each(func(_ context.Context, n int) (int, error) {
		if n < 0 {
			time.Sleep(100 * ms)
		} else {
			<-open
		}
		return n, nil
	}), stage.Config{})
	wagglenats.Serve(there.Node, "save", save)
	for range 3 { // from which the host learns that what waits will take 100 s
		must(save.Call(bg, -1))
	}
	for range ahead {
		wantOK(t, save.Send(bg, 0, nil))
	}
	f := wagglenats.Remote[int, int](here.Node, "save")
	var err error
	eventually(t, "the host refuses new work", func() bool { err = receive(t, send(patient(t), t, f, 0)); return err != nil })
	wantErr(t, err, waggle.ErrOverloaded, waggle.ErrTooLate)
	if e, ok := errors.AsType[*waggle.OverloadError](err); !ok || e.RetryAfter < time.Minute {
		t.Errorf("the refusal came as %#v", e)
	}

	later := send(patient(t), t, stage.Then(stage.Shared(here.rt, "charge", echo[int](), stage.Config{}), f), 0)
	nested := send(patient(t), t, stage.Shared(here.rt, "parent", stage.Each(f.Call), stage.Config{}), 0)
	eventually(t, "both have reached the host", func() bool { return there.rt.Stats().InProgress+len(later)+len(nested) >= ahead+2 })
	close(open)
	wantOK(t, errors.Join(receive(t, later), receive(t, nested)))
}

func TestATenantDoesNotWaitBehindAnothersBacklog(t *testing.T) {
	t.Parallel()
	const flood = 1000
	here, open := hub(t, wagglenats.Config{}), make(chan struct{})
	there := join(t, wagglenats.Config{URL: here.URL()})
	var runs atomic.Int32
	h := stage.Each(func(context.Context, int) (int, error) { <-open; return int(runs.Add(1)), nil })
	wagglenats.Shared(there.Node, "work", h, stage.Config{Limit: 1})
	f := wagglenats.Shared(here.Node, "work", h, stage.Config{})
	big := waggle.With(bg, waggle.Work{Tenant: "big", Within: ms})
	for range flood {
		wantOK(t, f.Send(big, 0, nil))
	}
	place := make(chan int, 1)
	wantOK(t, f.Send(waggle.With(bg, waggle.Work{Tenant: "small", Within: time.Hour}), 0, func(n int, _ error) { place <- n }))
	eventually(t, "the host's window is full", func() bool { return there.rt.Stats().InProgress >= 16 })
	close(open)
	if n := receive(t, place); n > flood/2 {
		t.Errorf("the small tenant's only operation was number %d", n)
	}
}

func TestANodeKeepsToItsLimitWhateverItsCallersSend(t *testing.T) {
	t.Parallel()
	const limit = 3
	url := hub(t, wagglenats.Config{}).URL()
	var running atomic.Int32
	wagglenats.Shared(join(t, wagglenats.Config{URL: url}).Node, "work", stage.Each(func(context.Context, int) (int, error) {
		defer running.Add(-1)
		if n := running.Add(1); n > limit {
			t.Errorf("%d handlers run at once", n)
		}
		time.Sleep(ms)
		return 0, nil
	}), stage.Config{Limit: limit})
	var calls sync.WaitGroup
	for range 3 {
		f := wagglenats.Remote[int, int](hub(t, wagglenats.Config{URL: url}).Node, "work")
		for range 50 {
			calls.Go(func() { _, err := f.Call(patient(t), 0); wantOK(t, err) })
		}
	}
	calls.Wait()
}

func TestErrNoNodeSaysIfEarlierWorkRan(t *testing.T) {
	t.Parallel()
	n := hub(t, wagglenats.Config{Lease: shortLease, MaxWait: ms})
	f := wagglenats.Remote[int, int](n.Node, "nowhere")
	alone := send(bg, t, f, 0)
	later := send(bg, t, stage.Then(stage.Shared(n.rt, "charge", echo[int](), stage.Config{}), f), 0)
	nested := send(bg, t, stage.Shared(n.rt, "parent", stage.Each(f.Call), stage.Config{}), 0)
	wantErr(t, receive(t, alone), wagglenats.ErrNoNode)
	wantErr(t, receive(t, later), wagglenats.ErrNoNode, stage.ErrOutcomeUnknown)
	wantErr(t, receive(t, nested), wagglenats.ErrNoNode, stage.ErrOutcomeUnknown)
}

func TestAHandlersOwnErrClosedDoesNotSendItsWorkToAnotherOwner(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	f := wagglenats.Exclusive(join(t, wagglenats.Config{}).Node, "save", always(stage.Each(func(context.Context, int) (int, error) {
		runs.Add(1)
		return 0, stage.ErrClosed
	})), stage.Config{})
	wantErr(t, receive(t, send(bg, t, f, 0)), stage.ErrClosed, stage.ErrOutcomeUnknown)
	wantEqual(t, "runs", runs.Load(), 1)
}
