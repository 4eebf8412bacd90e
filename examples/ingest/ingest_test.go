package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const tick = time.Millisecond

// Each run is stopped one tick later than the last, until one finishes first.
// So some run stops in each read, and before and after each write takes effect.
func TestStoppingAtAnyPointLosesNothingAndCountsNothingTwice(t *testing.T) {
	stream, want := randomPayments(2*commitEvery + 40)
	for _, how := range []string{"interrupted", "killed", "one write fails"} {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := open(t)
				replays := 0
				for after, finished := tick/2, false; !finished; after += tick {
					if _, err := db.ExecContext(t.Context(), `DELETE FROM balances; UPDATE stream SET committed = 0`); err != nil {
						t.Fatal(err)
					}
					ctx, interrupt := context.WithCancel(t.Context())
					stopAt := time.Now().Add(after)
					flaky := &slowStore{store: db, breaksAt: stopAt, recovers: how == "one write fails"}
					if how == "interrupted" {
						flaky.breaksAt = time.Now().Add(time.Hour)
						time.AfterFunc(after, interrupt)
					}
					finished = ingest(ctx, slowReader{strings.NewReader(stream)}, flaky) == nil && time.Now().Before(stopAt)
					interrupt()

					var ahead int
					if err := db.QueryRowContext(t.Context(), `SELECT count(*) FROM balances, stream WHERE line > committed`).Scan(&ahead); err != nil {
						t.Fatal(err)
					}
					replays += min(ahead, 1)
					if got := finish(t, stream, db); got != want {
						t.Fatalf("stopped after %v:\n got %s\nwant %s", after, got, want)
					}
				}
				if how != "interrupted" && replays < 10 {
					t.Errorf("only %d restarts met payments that were already counted", replays)
				}
			})
		})
	}
}

func TestABadLineStopsTheRunUntilItIsMended(t *testing.T) {
	const pay = `{"account": "a", "cents": 1}` + "\r\n"
	db := open(t)
	err := ingest(t.Context(), strings.NewReader(pay+"\n{oops\n"+pay), db)
	if err == nil || !strings.Contains(err.Error(), `"decode": line 3`) {
		t.Errorf("got %v", err)
	}
	if got := finish(t, pay+"\n"+pay+pay, db); got != `{"a":3}` {
		t.Errorf("got %s", got)
	}
}

func Example() {
	if err := run("payments.jsonl", ":memory:"); err != nil {
		fmt.Println(err)
	}
	// Output: {"hive-1":1000,"hive-2":1000,"hive-3":9900}
}

func open(t *testing.T) sqlite {
	db, err := openSQLite(t.Context(), filepath.Join(t.TempDir(), "balances.db?_pragma=synchronous(off)"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// finish ingests the rest of the stream, and returns the totals.
func finish(t *testing.T, stream string, db sqlite) string {
	t.Helper()
	err := ingest(t.Context(), strings.NewReader(stream), db)
	totals, totalsErr := db.totals(t.Context())
	offset, offsetErr := db.committed(t.Context())
	if err := errors.Join(err, totalsErr, offsetErr); err != nil || offset != strings.Count(stream, "\n") {
		t.Fatalf("committed %d: %v", offset, err)
	}
	return totals
}

func randomPayments(n int) (stream, totals string) {
	r := rand.New(rand.NewPCG(1, 2))
	var b strings.Builder
	sums := map[string]int{}
	for range n {
		account, cents := fmt.Sprint("hive-", r.IntN(6)), 1+r.IntN(1_000_000)
		sums[account] += cents
		fmt.Fprintf(&b, `{"account": %q, "cents": %d}`+"\n", account, cents)
	}
	encoded, _ := json.Marshal(sums)
	return b.String(), string(encoded)
}

// A slowReader gives a few lines each tick.
type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(tick)
	return r.Reader.Read(p[:min(len(p), 300)])
}

// A slowStore's writes take a tick to arrive, and a tick to be acknowledged.
// From breaksAt they fail, and if it does not recover, that is all that the
// database would see of a process that was killed.
type slowStore struct {
	store
	breaksAt time.Time
	recovers bool
}

func (s *slowStore) save(ctx context.Context, balances []balance) error {
	return s.write(func() error { return s.store.save(ctx, balances) })
}

func (s *slowStore) commit(ctx context.Context, offset int) error {
	return s.write(func() error { return s.store.commit(ctx, offset) })
}

func (s *slowStore) write(apply func() error) error {
	if err := s.travel(); err != nil {
		return err
	}
	return errors.Join(apply(), s.travel())
}

func (s *slowStore) travel() error {
	time.Sleep(tick)
	if since := time.Since(s.breaksAt); since >= 0 && (!s.recovers || since < tick) {
		return errors.New("the connection broke")
	}
	return nil
}
