package wagglenats

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A worker fetches a queue's jobs, and passes them through a flow on this node.
type worker[I, O any] struct {
	*queue
	flow    engine.Host[Job[I], O]
	window  int           // how many jobs it may have
	changed signal        // a job has left unacked
	stopped chan struct{} // closed once it fetches no more

	// isolation lets a suspect run alone. A job holds it from when it enters the
	// flow until it ends or has run for long enough to be on record.
	isolation *semaphore.Weighted

	mu      sync.Mutex
	unacked map[jetstream.Msg]time.Duration // and when each came
}

func startWorker[I, O any](q *queue, f stage.Flow[Job[I], O]) {
	flow := engine.Host[Job[I], O]{Flow: engine.Flow[Job[I], O](f)}
	w := &worker[I, O]{
		queue: q, flow: flow, window: windowOf(flow), changed: newSignal(), stopped: make(chan struct{}),
		isolation: semaphore.NewWeighted(isolated), unacked: map[jetstream.Msg]time.Duration{},
	}
	q.node.spawn(w.work)
	q.node.add(w)
}

func (w *worker[I, O]) work() {
	defer close(w.stopped)
	n := w.node
	var consumer jetstream.Consumer
	open := func(ctx context.Context) error {
		if err := w.open(ctx); err != nil {
			return err
		}
		c, err := w.openConsumer(ctx, consumer == nil)
		if err == nil {
			consumer = c
		}
		return err
	}
	for consumer == nil {
		if err := n.retry(n.leaving, open); err != nil {
			if !sleep(n.leaving, n.config.Lease) {
				return
			}
			n.engine().Logger().Error("waggle: a durable flow cannot start", "flow", w.name, "error", err)
		}
	}
	c := consumer.CachedInfo().Config
	ackWait := slices.Min(append([]time.Duration{n.config.Lease, c.AckWait}, c.BackOff...))
	n.spawn(func() { w.extendAcks(ackWait / 4) })

	for pause := n.newBackoff(); n.leaving.Err() == nil; {
		if w.fetch(consumer) == nil {
			pause = n.newBackoff()
		} else if pause.wait(n.leaving) {
			n.repair(n.leaving, open)
		}
	}
}

// fetch asks for the jobs that there is room for. Each request soon expires, so
// one that dies with its server is soon replaced.
func (w *worker[I, O]) fetch(consumer jetstream.Consumer) error {
	n := w.node
	w.mu.Lock()
	room := w.window - len(w.unacked)
	w.mu.Unlock()
	if room < min(w.window/4, 64) {
		select {
		case <-w.changed:
		case <-n.leaving.Done():
		}
		return nil
	}
	limits := &consumer.CachedInfo().Config
	room = min(room, max(int(32<<20/n.conn.MaxPayload()), 1), cmp.Or(limits.MaxRequestBatch, room)) // NATS cuts off a client that is 64 MiB behind
	wait, asked := min(n.tick(), time.Second, cmp.Or(limits.MaxRequestExpires, time.Second)), n.now()
	batch, err := consumer.Fetch(room, jetstream.FetchMaxWait(wait))
	if err != nil {
		return err
	}
	answered := false
	for m := range batch.Messages() {
		answered = true
		w.mu.Lock()
		w.unacked[m] = n.now()
		w.mu.Unlock()
		go w.handle(m)
	}
	// The client gives up a second after the server should have, and reports no error.
	if !answered && n.now()-asked >= wait+time.Second {
		return nats.ErrTimeout
	}
	return batch.Error()
}

func (w *worker[I, O]) handle(m jetstream.Msg) {
	d := &delivery[I, O]{worker: w, msg: m, done: make(chan error, 1)}
	if err := d.process(); err != nil {
		if w.node.leaving.Err() == nil && !errors.Is(err, stage.ErrClosed) {
			w.node.engine().Logger().Error("waggle: a durable job stays queued", "flow", w.name, "job", d.id(), "error", err)
		}
		d.postpone()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.unacked, m)
	w.changed.notify()
}

// extendAcks tells JetStream that slow jobs are still in progress.
func (w *worker[I, O]) extendAcks(every time.Duration) {
	n := w.node
	for sleep(n.running, every) {
		w.mu.Lock()
		unacked := maps.Clone(w.unacked)
		w.mu.Unlock()
		for m, since := range unacked {
			if n.now()-since > every {
				_ = m.InProgress()
			}
		}
	}
}

// shutdown waits for the last fetch, whose jobs may come after the runtime has drained.
func (w *worker[I, O]) shutdown(ctx context.Context) error {
	settled := func() bool { return len(w.unacked) == 0 }
	select {
	case <-w.stopped:
	case <-ctx.Done():
	}
	err := await(ctx, &w.mu, w.changed, settled)
	if err != nil { // the jobs that Close gave up on need a moment to be recorded and handed back
		grace, cancel := context.WithTimeout(context.Background(), min(w.node.tick(), time.Second))
		defer cancel()
		_ = await(grace, &w.mu, w.changed, settled)
	}
	return err
}
