package wagglenats

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A producer stores a Durable flow's inputs as jobs. It is a carrier and not a
// handler because a full queue is a refusal, which a handler's error never is.
type producer[I any] struct {
	*queue
	opening singleflight.Group
	storing *semaphore.Weighted // a unit for each job on its way to JetStream

	ctx     context.Context // ends when Close gives up
	abandon context.CancelFunc
}

// maxStoring keeps a flow well below the number of messages that a stream buffers.
const maxStoring = 1024

func newProducer[I any](q *queue) *producer[I] {
	p := &producer[I]{queue: q, storing: semaphore.NewWeighted(maxStoring)}
	p.ctx, p.abandon = context.WithCancel(q.node.running)
	return p
}

// Send implements [engine.Transport].
func (p *producer[I]) Send(ops []*engine.Outbound[I, string]) {
	for batch := range slices.Chunk(slices.Clone(ops), maxStoring/2) {
		go func() {
			p.store(batch)
			engine.Complete(batch)
		}()
	}
}

// Abandon implements [engine.Transport].
func (p *producer[I]) Abandon() { p.abandon() }

// A publication is a job that JetStream has neither stored nor refused yet.
type publication struct {
	result *engine.Result[string]
	data   []byte
	sent   bool // so a copy may be stored, though no answer came
}

// store publishes jobs until each is stored or refused. JetStream drops a second copy by its ID.
func (p *producer[I]) store(ops []*engine.Outbound[I, string]) {
	var err error
	if !p.opened.Load() {
		_, err, _ = p.opening.Do("", func() (any, error) { return nil, p.node.retry(p.ctx, p.open) })
	}
	if err == nil && p.storing.Acquire(p.ctx, int64(len(ops))) == nil {
		defer p.storing.Release(int64(len(ops)))
	}
	if p.ctx.Err() != nil {
		err = stage.ErrClosed
	}
	var pending []publication
	for _, t := range ops {
		var data []byte
		if t.Err = err; err == nil {
			data, t.Err = p.encode(t)
		}
		if t.Err == nil && t.Begin() {
			t.Value, pending = rand.Text(), append(pending, publication{result: &t.Result, data: data})
		}
	}
	err = p.retry(p.ctx, func(ctx context.Context) (err error) {
		pending, err = p.publish(ctx, pending)
		return err
	})
	if p.ctx.Err() != nil {
		err = stage.ErrClosed
	}
	for _, job := range pending {
		job.result.Err = unknown(fmt.Errorf("wagglenats: storing job %s: %w", job.result.Value, err))
	}
}

func (p *producer[I]) encode(t *engine.Outbound[I, string]) ([]byte, error) {
	var value bytes.Buffer
	if err := encode(p.node.config.Codec, &value, &t.In); err != nil {
		return nil, err
	}
	data := marshal(&envelope{t.Work.Tenant, value.Bytes()})
	if most := int(p.node.conn.MaxPayload()) - headroom; len(data) > most {
		return nil, fmt.Errorf("wagglenats: the job takes %d bytes, and NATS's max_payload leaves %d", len(data), most)
	}
	return data, nil
}

// publish sends jobs once, and returns those that got no certain answer.
func (p *producer[I]) publish(ctx context.Context, jobs []publication) (left []publication, lastErr error) {
	futures := make([]jetstream.PubAckFuture, len(jobs))
	for i := 0; i < len(jobs) && lastErr == nil; i++ {
		m := &nats.Msg{Subject: p.subject(jobStream), Header: nats.Header{formatHeader: {jobFormat}}, Data: jobs[i].data}
		futures[i], lastErr = p.node.js.PublishMsgAsync(m, jetstream.WithMsgID(jobs[i].result.Value))
	}
	for i, job := range jobs {
		if futures[i] != nil {
			select {
			case <-futures[i].Ok():
				continue
			case err := <-futures[i].Err():
				if refusal := refusalOf(err); refusal != nil && !job.sent {
					job.result.Err = refusal
					continue
				}
				lastErr = err
			case <-ctx.Done():
				lastErr = ctx.Err()
			}
			job.sent = true
		}
		left = append(left, job)
	}
	return left, lastErr
}

// refusalOf returns the caller's error if err says that a job was not stored, and otherwise nil.
func refusalOf(err error) error {
	switch {
	case hasCode(err, codeAccountFull), hasCode(err, codeStoreFailed) && strings.Contains(err.Error(), "maximum "): // of messages or bytes
		return fmt.Errorf("%w: %w", waggle.ErrRoomFull, err)
	case hasCode(err, codeTooLarge):
		return fmt.Errorf("wagglenats: storing the job: %w", err)
	}
	return nil
}
