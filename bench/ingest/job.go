package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// This file is the part of the job that every side shares.

const (
	accounts    = 20_000
	commitEvery = 10_000
)

type line struct {
	offset int
	text   []byte
}

type payment struct {
	Account  int
	Cents    int
	Merchant string
	Tags     []string

	offset  int
	region  string
	balance int
}

func (p *payment) account() int { return p.Account }

// writePayments writes n lines, whose accounts are Zipf-popular, and returns the sum of the balances that they leave.
func writePayments(w io.Writer, n int, seed uint64) (balances int, err error) {
	random, out := rand.New(rand.NewPCG(seed, 0)), json.NewEncoder(w)
	popular, balance := rand.NewZipf(random, 1.1, 10, accounts-1), map[int]int{}
	for range n {
		p := payment{Account: int(popular.Uint64()), Cents: random.IntN(10_000), Merchant: fmt.Sprint("merchant ", random.IntN(500))}
		p.Tags = []string{"card", "online", "recurring"}[:random.IntN(4)]
		balance[p.Account] += p.Cents
		balances += balance[p.Account]
		if err := out.Encode(p); err != nil {
			return 0, err
		}
	}
	return balances, nil
}

func lines(r io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		in := bufio.NewScanner(r)
		for offset := 1; in.Scan(); offset++ {
			if !yield(line{offset, append([]byte(nil), in.Bytes()...)}, nil) {
				return
			}
		}
		if in.Err() != nil {
			yield(line{}, in.Err())
		}
	}
}

func decode(_ context.Context, l line) (*payment, error) {
	p := &payment{offset: l.offset}
	return p, json.Unmarshal(l.text, p)
}

type store struct{ *pgxpool.Pool }

func (db store) reset(ctx context.Context) error {
	_, err := db.Exec(ctx, fmt.Sprintf(`
		DROP TABLE IF EXISTS accounts, payments, progress;
		CREATE TABLE accounts (id int PRIMARY KEY, region text);
		INSERT INTO accounts SELECT id, 'region ' || id %% 50 FROM generate_series(0, %d) id;
		CREATE TABLE payments (line int, account int, region text, merchant text, balance bigint);
		CREATE TABLE progress AS SELECT 0 AS line;
		ANALYZE accounts`, accounts))
	return err
}

// newEnricher returns a function that adds a payment's region and running balance. It needs each
// account's payments one at a time and in order, and reads the account when it first sees it.
func (db store) newEnricher() func(context.Context, *payment) (*payment, error) {
	type account struct {
		region  string
		balance int
	}
	known := map[int]*account{}
	return func(ctx context.Context, p *payment) (*payment, error) {
		a := known[p.Account]
		if a == nil {
			a = new(account)
			if err := db.QueryRow(ctx, `SELECT region FROM accounts WHERE id = $1`, p.Account).Scan(&a.region); err != nil {
				return nil, err
			}
			known[p.Account] = a
		}
		a.balance += p.Cents
		p.region, p.balance = a.region, a.balance
		return p, nil
	}
}

func (db store) save(ctx context.Context, batch []*payment) error {
	_, err := db.CopyFrom(ctx, pgx.Identifier{"payments"}, []string{"line", "account", "region", "merchant", "balance"},
		pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) {
			p := batch[i]
			return []any{p.offset, p.Account, p.region, p.Merchant, p.balance}, nil
		}))
	return err
}

// A progress commits an offset now and then. It must be told of every offset, in order, once it is saved.
type progress struct {
	db    store
	saved int
}

func (p *progress) reach(ctx context.Context, offset int) error {
	if p.saved++; offset != p.saved {
		return fmt.Errorf("offset %d came when %d was due", offset, p.saved)
	}
	if offset%commitEvery != 0 {
		return nil
	}
	return p.commit(ctx)
}

func (p *progress) commit(ctx context.Context) error {
	_, err := p.db.Exec(ctx, `UPDATE progress SET line = $1`, p.saved)
	return err
}

// check fails unless every line is stored once, with the balance that its order gives.
func (db store) check(ctx context.Context, lines, balances int) error {
	var got [3]int
	err := db.QueryRow(ctx, `SELECT count(DISTINCT line), sum(balance), (SELECT line FROM progress) FROM payments`).Scan(&got[0], &got[1], &got[2])
	if want := [3]int{lines, balances, lines}; err == nil && got != want {
		err = fmt.Errorf("the lines, the sum of balances and the offset are %v, not %v", got, want)
	}
	return err
}
