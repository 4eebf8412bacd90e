package wagglenats

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A worker passes a queue's jobs through a flow on this node.
type worker[I, O any] struct {
	*queue[I]
	flow    stage.Flow[Job[I], O]
	window  int
	freed   bell
	stopped chan struct{} // closed once it fetches no more

	mu     sync.Mutex
	inHand map[jetstream.Msg]time.Duration // and when each came
}

func startWorker[I, O any](q *queue[I], f stage.Flow[Job[I], O]) {
	w := &worker[I, O]{
		queue: q, flow: f, freed: newBell(), stopped: make(chan struct{}), inHand: map[jetstream.Msg]time.Duration{},
		window: min(max(2*stage.Host[Job[I], O]{Flow: f}.Breadth(), minWindow), maxWindow),
	}
	q.node.spawn(w.work)
	q.node.spawn(w.keepInHand)
	q.node.add(w)
}

func (w *worker[I, O]) work() {
	defer close(w.stopped)
	n := w.node
	var consumer jetstream.Consumer
	for consumer == nil {
		err := n.persist(n.leaving, func(ctx context.Context) (err error) {
			if err = w.create(ctx); err == nil {
				consumer, err = n.js.CreateOrUpdateConsumer(ctx, w.stream("jobs"), jetstream.ConsumerConfig{
					Durable: "workers", AckWait: n.config.Lease, MaxAckPending: -1, // each worker has its window
				})
			}
			return err
		})
		if err != nil {
			if !sleep(n.leaving, n.config.Lease) {
				return
			}
			slog.Error("waggle: a durable flow cannot start", "flow", w.name, "error", err)
		}
	}
	for n.leaving.Err() == nil {
		if w.fetch(consumer) != nil {
			sleep(n.leaving, n.tick())
		}
	}
}

// fetch asks for the jobs that there is room for. Each request soon expires, so
// one that dies with its server is soon replaced.
func (w *worker[I, O]) fetch(consumer jetstream.Consumer) error {
	n := w.node
	w.mu.Lock()
	room := w.window - len(w.inHand)
	w.mu.Unlock()
	if room < min(w.window/4, 64) {
		select {
		case <-w.freed:
		case <-n.leaving.Done():
		}
		return nil
	}
	// NATS cuts off a client that is 64 MiB behind.
	batch, err := consumer.Fetch(min(room, max(int(32<<20/n.conn.MaxPayload()), 1)), jetstream.FetchMaxWait(n.tick()))
	if err != nil {
		return err
	}
	for m := range batch.Messages() {
		w.mu.Lock()
		w.inHand[m] = n.now()
		w.mu.Unlock()
		w.start(m)
	}
	return batch.Error()
}

func (w *worker[I, O]) start(m jetstream.Msg) {
	job := Job[I]{ID: m.Headers().Get(jetstream.MsgIDHeader)}
	if meta, err := m.Metadata(); err == nil {
		job.Attempt = int(meta.NumDelivered)
	}
	var e envelope
	err := decode(cborCodec{}, m.Data(), &e)
	if err != nil {
		e.Value = m.Data()
	} else if err = decode(w.node.config.Codec, e.Value, &job.Value); err == nil && job.Attempt > w.config.Attempts {
		err = fmt.Errorf("its last attempt has no outcome: %w", ErrNodeLost)
	}
	finish := func(_ O, err error) { w.finish(m, job.ID, job.Attempt, e.Value, err) }
	if err == nil {
		err = w.flow.Send(waggle.With(context.Background(), waggle.Work{Tenant: e.Tenant}), job, finish)
	}
	if err != nil {
		finish(*new(O), err)
	}
}

// finish settles an attempt. If JetStream does not hear of it, the job comes again.
func (w *worker[I, O]) finish(m jetstream.Msg, id string, attempt int, value []byte, err error) {
	switch {
	case err == nil:
		_ = m.Ack()
	case errors.Is(err, stage.ErrClosed) && w.node.leaving.Err() != nil:
		_ = m.NakWithDelay(w.node.tick())
	case attempt < w.config.Attempts:
		_ = m.NakWithDelay(w.backoff(attempt))
	default:
		if err := w.bury(id, value, err); err != nil {
			slog.Error("waggle: a dead letter cannot be stored, so its job stays", "flow", w.name, "job", id, "error", err)
			_ = m.NakWithDelay(w.backoff(attempt))
		} else {
			_ = m.Ack()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.inHand, m)
	w.freed.ring()
}

func (w *worker[I, O]) backoff(attempt int) time.Duration {
	wait := w.config.Backoff
	for ; attempt > 1 && wait < time.Hour; attempt-- {
		wait = min(2*wait, time.Hour)
	}
	return wait
}

func (w *worker[I, O]) bury(id string, value []byte, cause error) error {
	n := w.node
	ctx, cancel := context.WithTimeout(n.life, n.config.Lease)
	defer cancel()
	text := textOf(cause)
	header := nats.Header{IDHeader: {id}, ErrorHeader: {fmt.Sprintf("%q", text[:min(len(text), headroom/5)])}}
	_, err := n.js.PublishMsg(ctx, &nats.Msg{Subject: n.DeadLetters(w.name), Header: header, Data: value}, jetstream.WithMsgID(id))
	return err
}

// keepInHand tells JetStream that slow jobs are still at work.
func (w *worker[I, O]) keepInHand() {
	n := w.node
	for sleep(n.life, 2*n.tick()) {
		w.mu.Lock()
		slow := maps.Clone(w.inHand)
		w.mu.Unlock()
		for m, since := range slow {
			if n.now()-since > 2*n.tick() {
				_ = m.InProgress()
			}
		}
	}
}

// shut has only the last fetch to wait for, as the runtime has drained the rest.
func (w *worker[I, O]) shut(ctx context.Context) {
	select {
	case <-w.stopped:
	case <-ctx.Done():
	}
}
