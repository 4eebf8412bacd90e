package wagglenats

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A delivery is a job that JetStream has given to this node.
//
// JetStream counts deliveries, but a delivery may be lost on its way, or be
// prefetched and never start. So attempts are counted apart, in a record that
// is written when the job fails or has run for a tick. A job that succeeds
// quickly costs no write.
//
// A job that crashes the process at once leaves no record. So one whose last
// few deliveries all left none is a suspect. It runs alone, with its attempt
// recorded just before its handler starts, and the jobs that were only fetched
// with it keep theirs.
type delivery[I, O any] struct {
	*worker[I, O]
	msg     jetstream.Msg
	inbound engine.Inbound[O]
	done    chan error // the flow's outcome

	number    int    // JetStream's count of deliveries
	subject   string // of its record
	record    attemptRecord
	recordSeq uint64 // in the attempts stream, or zero if it has no record
}

// An attemptRecord is a stored format.
type attemptRecord struct {
	Attempts int    // how many have started
	Delivery int    // the one that wrote this
	Error    string // of the last attempt, if it ended
}

// suspectAfter is how many deliveries in a row must leave no record.
const suspectAfter = 3

// isolated is the weight of a suspect in worker.isolation, where other jobs weigh 1.
const isolated = math.MaxInt32

var errNotRecorded = errors.New("it cannot start")

// notStarted are the errors that say nothing about a job that no handler has seen.
var notStarted = []error{stage.ErrClosed, stage.ErrStopped, context.Canceled, ErrNoNode, waggle.ErrOverloaded, errNotRecorded}

func (d *delivery[I, O]) id() string { return d.msg.Headers().Get(jetstream.MsgIDHeader) }

// process runs the job and acknowledges it. After an error, it must be postponed.
func (d *delivery[I, O]) process() error {
	if err := d.loadRecord(); err != nil {
		return err
	}
	job := Job[I]{ID: d.id(), Attempt: d.record.Attempts + 1}
	var e envelope
	err := decode(cborCodec{}, d.msg.Data(), &e)
	if err != nil {
		e.Value = d.msg.Data()
	}
	if job.Attempt > d.config.Attempts {
		return d.deadLetter(e.Value)
	}
	if err == nil {
		err = decode(d.node.config.Codec, e.Value, &job.Value)
	}
	if err == nil {
		err = d.run(waggle.With(d.node.running, waggle.Work{Tenant: e.Tenant}), job)
	}
	if err == nil || engine.IsSkip(err) {
		d.ack()
		return nil
	}
	if d.neverStarted(err) {
		// This takes back a suspect's attempt, or keeps the job from becoming one.
		if d.record.Attempts == job.Attempt || d.number-d.record.Delivery >= suspectAfter {
			_ = d.saveRecord(job.Attempt-1, "")
		}
		return err
	}
	text := textOf(err)
	if err := d.saveRecord(job.Attempt, text[:min(len(text), headroom/5)]); err != nil { // quoting can make it four times as long
		return err
	}
	switch {
	case job.Attempt == d.config.Attempts:
		return d.deadLetter(e.Value)
	case d.node.leaving.Err() != nil && errors.Is(err, stage.ErrClosed):
		d.postpone()
	default:
		_ = d.msg.NakWithDelay(d.backoff(job.Attempt)) // if JetStream misses this, the job comes again sooner
	}
	return nil
}

// neverStarted reports whether an attempt failed before any handler, for a reason
// that is not the job's. Neither source is enough alone: Close calls the outcome
// of a job that was about to start unknown, and a remote stage starts on sending.
func (d *delivery[I, O]) neverStarted(err error) bool {
	matches := func(target error) bool { return errors.Is(err, target) }
	return slices.ContainsFunc(notStarted, matches) && (!d.inbound.Started() || !matches(stage.ErrOutcomeUnknown))
}

// run passes the job through the flow, and keeps its record true meanwhile.
func (d *delivery[I, O]) run(ctx context.Context, job Job[I]) error {
	n, weight := d.node, int64(1)
	if d.number-d.record.Delivery > suspectAfter {
		weight = isolated
	}
	if !d.isolation.TryAcquire(weight) && d.isolation.Acquire(n.leaving, weight) != nil {
		return stage.ErrClosed
	}
	defer func() { d.isolation.Release(weight) }()
	var starting chan chan error // a suspect's handler waits for the reply
	if weight == isolated {
		// Only this goroutine touches the record, as Close can end the job while its worker waits.
		starting = make(chan chan error)
		returned := make(chan struct{})
		defer close(returned)
		d.inbound.BeforeStart = func() error {
			reply := make(chan error)
			select {
			case starting <- reply:
				return <-reply
			case <-returned:
				return stage.ErrClosed
			}
		}
	}
	d.inbound.Responder, d.inbound.Partition = d, -1
	if err := d.flow.Accept(ctx, job, &d.inbound); err != nil {
		return err
	}
	ticker := time.NewTicker(n.tick())
	defer ticker.Stop()
	for {
		select {
		case err := <-d.done:
			return err
		case reply := <-starting:
			if err := d.saveRecord(job.Attempt, ""); err != nil {
				reply <- fmt.Errorf("%w: %w", errNotRecorded, err)
				return <-d.done
			}
			reply <- nil
			continue
		case <-ticker.C:
		}
		attempts := job.Attempt - 1
		if d.inbound.Started() {
			attempts++
		}
		if d.record.Attempts != attempts {
			_ = d.saveRecord(attempts, "") // or the next tick tries again
		}
		if attempts == job.Attempt && d.record.Attempts == attempts {
			d.isolation.Release(weight)
			weight = 0
			ticker.Stop()
		}
	}
}

// Finish implements [engine.Responder].
func (d *delivery[I, O]) Finish(_ O, err error, _ bool) { d.done <- err }

func (d *delivery[I, O]) loadRecord() error {
	meta, err := d.msg.Metadata()
	if err != nil {
		return err
	}
	// The time tells it from a job with the same sequence in a stream that was deleted.
	d.subject = fmt.Sprintf("%s.%d-%d", d.queue.subject(attemptStream), meta.Sequence.Stream, meta.Timestamp.UnixNano())
	if d.number = int(meta.NumDelivered); d.number == 1 {
		return nil
	}
	if d.msg.Headers().Get(formatHeader) == "" { // its deliveries stand for attempts, but may all have been prefetches
		d.record.Attempts = min(d.number, d.config.Attempts) - 1
	}
	return d.node.retry(d.node.leaving, func(ctx context.Context) error {
		m, err := (*d.attempts.Load()).GetLastMsgForSubject(ctx, d.subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading its attempts: %w", err)
		}
		d.recordSeq = m.Sequence
		_ = decode(cborCodec{}, m.Data, &d.record) // a damaged record is as good as none
		return nil
	})
}

func (d *delivery[I, O]) saveRecord(attempts int, lastError string) error {
	record := attemptRecord{attempts, d.number, lastError}
	return d.retry(d.node.running, func(ctx context.Context) error {
		ack, err := d.node.js.Publish(ctx, d.subject, marshal(&record))
		if err != nil {
			return fmt.Errorf("recording its attempt: %w", err)
		}
		d.record, d.recordSeq = record, ack.Sequence
		return nil
	})
}

func (d *delivery[I, O]) deadLetter(value []byte) error {
	cause := d.record.Error
	if cause == "" {
		cause = "its last attempt has no outcome: " + ErrNodeLost.Error()
	}
	err := d.retry(d.node.running, func(ctx context.Context) error {
		header := nats.Header{IDHeader: {d.id()}, ErrorHeader: {fmt.Sprintf("%q", cause)}}
		_, err := d.node.js.PublishMsg(ctx, &nats.Msg{Subject: d.queue.subject(deadStream), Header: header, Data: value}, jetstream.WithMsgID(d.id()))
		return err
	})
	if err != nil {
		return fmt.Errorf("storing its dead letter: %w", err)
	}
	d.ack()
	return nil
}

// ack removes the job, and then its record. If JetStream misses it, the job comes again.
func (d *delivery[I, O]) ack() {
	if d.recordSeq == 0 {
		_ = d.msg.Ack()
		return
	}
	ctx, cancel := context.WithTimeout(d.node.running, d.node.config.Lease)
	defer cancel()
	if d.msg.DoubleAck(ctx) == nil {
		_ = (*d.attempts.Load()).DeleteMsg(ctx, d.recordSeq) // or it stays until the stream is full
	}
}

// postpone hands the job back to JetStream, for a reason that is not the job's fault.
func (d *delivery[I, O]) postpone() {
	wait := max(d.backoff(d.number), d.node.tick())
	if d.node.leaving.Err() != nil {
		wait = min(d.node.tick(), time.Second) // by when this node's last fetch has expired
	}
	_ = d.msg.NakWithDelay(wait)
}
