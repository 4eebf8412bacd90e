package wagglenats

import (
	"context"
	"errors"
	"fmt"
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
	flow    stage.Host[Job[I], O]
	window  int
	freed   bell
	stopped chan struct{} // closed once it fetches no more

	mu     sync.Mutex
	inHand map[jetstream.Msg]time.Duration // and when each came
}

func startWorker[I, O any](q *queue[I], f stage.Flow[Job[I], O]) {
	flow := stage.Host[Job[I], O]{Flow: f}
	w := &worker[I, O]{
		queue: q, flow: flow, freed: newBell(), stopped: make(chan struct{}), inHand: map[jetstream.Msg]time.Duration{},
		window: windowOf(flow),
	}
	q.node.spawn(w.work)
	q.node.spawn(w.keepInHand)
	q.node.add(w)
}

func (w *worker[I, O]) work() {
	defer close(w.stopped)
	n := w.node
	var consumer jetstream.Consumer
	open := func(ctx context.Context) error {
		if err := w.create(ctx); err != nil {
			return err
		}
		c, err := n.js.CreateOrUpdateConsumer(ctx, w.stream("jobs"), jetstream.ConsumerConfig{
			Durable: "workers", AckWait: n.config.Lease, MaxAckPending: -1, // each worker has its window
		})
		if err == nil {
			consumer = c
		}
		return err
	}
	for consumer == nil {
		if err := n.persist(n.leaving, open); err != nil {
			if !sleep(n.leaving, n.config.Lease) {
				return
			}
			n.rt.Logger().Error("waggle: a durable flow cannot start", "flow", w.name, "error", err)
		}
	}
	for n.leaving.Err() == nil {
		if w.fetch(consumer) != nil && sleep(n.leaving, n.tick()) {
			n.repair(n.leaving, open)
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
	batch, err := consumer.Fetch(min(room, max(int(32<<20/n.conn.MaxPayload()), 1)), jetstream.FetchMaxWait(min(n.tick(), time.Second)))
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

// An attempt is a job in hand.
type attempt[I, O any] struct {
	worker *worker[I, O]
	msg    jetstream.Msg
	id     string
	number int
	value  []byte // encoded
	stay   stage.Stay[O]
}

// start never waits, and is not refused by a runtime that drains: JetStream has
// already counted the attempt, and expects to hear of it.
func (w *worker[I, O]) start(m jetstream.Msg) {
	a := &attempt[I, O]{worker: w, msg: m, id: m.Headers().Get(jetstream.MsgIDHeader), value: m.Data()}
	a.stay.Guest, a.stay.Partition = a, -1
	if meta, err := m.Metadata(); err == nil {
		a.number = int(meta.NumDelivered)
	}
	job := Job[I]{ID: a.id, Attempt: a.number}
	var e envelope
	err := decode(cborCodec{}, m.Data(), &e)
	if err == nil {
		a.value, err = e.Value, decode(w.node.config.Codec, e.Value, &job.Value)
	}
	if err == nil && a.number > w.config.Attempts {
		err = fmt.Errorf("its last attempt has no outcome: %w", ErrNodeLost)
	}
	if err == nil {
		err = w.flow.Accept(waggle.With(w.node.life, waggle.Work{Tenant: e.Tenant}), job, &a.stay)
	}
	if err != nil {
		a.Finish(*new(O), err, false)
	}
}

// Finish settles an attempt. If JetStream does not hear of it, the job comes again.
func (a *attempt[I, O]) Finish(_ O, err error, _ bool) {
	w, m := a.worker, a.msg
	switch {
	case err == nil:
		_ = m.Ack()
	case errors.Is(err, stage.ErrClosed) && w.node.leaving.Err() != nil:
		_ = m.NakWithDelay(w.node.tick())
	case a.number < w.config.Attempts:
		_ = m.NakWithDelay(w.backoff(a.number))
	default:
		if err := w.bury(a.id, a.value, err); err != nil {
			w.node.rt.Logger().Error("waggle: a dead letter cannot be stored, so its job stays", "flow", w.name, "job", a.id, "error", err)
			_ = m.NakWithDelay(w.backoff(a.number))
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

// shut waits for the last fetch, whose jobs may come after the runtime has drained.
func (w *worker[I, O]) shut(ctx context.Context) error {
	select {
	case <-w.stopped:
	case <-ctx.Done():
	}
	return await(ctx, &w.mu, w.freed, func() bool { return len(w.inHand) == 0 })
}
