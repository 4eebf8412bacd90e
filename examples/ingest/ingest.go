package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/waggle/waggle/stage"
)

// A message is one line of the stream. Its offset is its line number.
type message struct {
	offset int
	text   string
}

type payment struct {
	Account string
	Cents   int
	offset  int
}

func (p payment) key() string { return p.Account }

// A balance is the sum of an account's payments, up to and including offset.
type balance struct {
	account       string
	cents, offset int
}

// A store needs no transaction across balances and the committed offset, so
// they could be in two systems, such as a database and a message broker.
type store interface {
	load(ctx context.Context, account string) (balance, error)
	save(ctx context.Context, balances []balance) error
	committed(ctx context.Context) (offset int, err error)
	commit(ctx context.Context, offset int) error
}

const commitEvery = 100

// ingest counts the stream's payments, from where the last run stopped.
func ingest(ctx context.Context, stream io.Reader, db store) error {
	start, err := db.committed(ctx)
	if err != nil {
		return err
	}
	lasting := context.WithoutCancel(ctx)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	rt := stage.NewRuntime(stage.RuntimeConfig{})
	decode := stage.Shared(rt, "decode", stage.Each(decodePayment), stage.Config{})
	update := stage.Partitioned(rt, "update", payment.key, newLedger(db), stage.Config{})
	write := stage.Exclusive(rt, "write", stage.Batch(writeTo(db)), stage.Config{})
	flow := stage.Ordered(stage.Then(stage.Then(decode, update), write))

	// Callbacks come one at a time and in order, and none succeeds after one that failed.
	written, committed := start, start
	onWritten := func(offset int, err error) {
		if err == nil {
			if written = offset; written-committed >= commitEvery {
				committed, err = written, db.commit(lasting, written)
			}
		}
		if err != nil {
			stop(err)
		}
	}

	lines := bufio.NewScanner(stream)
	for offset := 1; lines.Scan(); offset++ {
		if offset <= start || strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		if flow.Send(ctx, message{offset, lines.Text()}, onWritten) != nil {
			break // the cause of ctx will say why
		}
	}
	if err := rt.Close(lasting); err != nil {
		return err
	}
	return cmp.Or(context.Cause(ctx), lines.Err(), db.commit(lasting, written))
}

func decodePayment(_ context.Context, m message) (payment, error) {
	p := payment{offset: m.offset}
	if err := json.Unmarshal([]byte(m.text), &p); err != nil {
		return p, fmt.Errorf("line %d: %w", m.offset, err)
	}
	if p.Account == "" {
		return p, fmt.Errorf("line %d has no account", m.offset)
	}
	return p, nil
}

// An entry is what the message at an offset left its account's balance at.
type entry struct {
	offset  int
	balance balance
}

// newLedger gives each partition its own balances. An account's payments come
// one at a time and in the stream's order, though they are decoded in parallel.
func newLedger(db store) func(stage.Partition) stage.Handler[payment, entry] {
	return func(stage.Partition) stage.Handler[payment, entry] {
		balances := map[string]balance{}
		return stage.Each(func(ctx context.Context, p payment) (_ entry, err error) {
			b, ok := balances[p.Account]
			if !ok {
				if b, err = db.load(ctx, p.Account); err != nil {
					return entry{}, err
				}
			}
			if p.offset > b.offset { // or else an earlier run has counted it
				b.cents, b.offset = b.cents+p.Cents, p.offset
			}
			balances[p.Account] = b
			return entry{p.offset, b}, nil
		})
	}
}

// writeTo saves all that came while the last batch was being saved.
func writeTo(db store) func(context.Context, []entry, []stage.Result[int]) error {
	return func(ctx context.Context, in []entry, offsets []stage.Result[int]) error {
		balances := make([]balance, len(in))
		for i, e := range in {
			balances[i], offsets[i].Value = e.balance, e.offset
		}
		return db.save(ctx, balances)
	}
}
