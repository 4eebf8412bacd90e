package shop

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/stage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var tiny = Size{Products: 100, SalesPerWeek: 20, Stock: 1000}

func newStore(t *testing.T) *Store {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "50% off #1") // not to be read as part of a URI
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	s, err := Create(t.Context(), dir, tiny, 4)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func newPostgresStore(t *testing.T, gate *waggle.Gate) *Store {
	t.Helper()
	s, err := CreateOnPostgres(t.Context(), pgtest.Shared(t).URL(), tiny, Pool{Gate: gate, Connections: 4})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func writer(s *Store) *sql.DB {
	if orders, ok := s.orders.(*sqliteOrders); ok {
		return orders.writer
	}
	return s.readers
}

func newRuntime(t *testing.T) *stage.Runtime {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	t.Cleanup(func() { check(t, rt.Close(context.WithoutCancel(t.Context()))) })
	return rt
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func wantOrders(t *testing.T, s *Store, want int) {
	t.Helper()
	check(t, s.Audit(t.Context()))
	if got, err := s.Orders(t.Context()); got != want || err != nil {
		t.Errorf("found %d orders, %v; want %d", got, err, want)
	}
}

func order(reference, sku, quantity int) string {
	body, _ := json.Marshal(Order{fmt.Sprint(reference), sku, quantity})
	return string(body)
}

// eachSide runs a test on a real server of the plain shop, and then of Waggle's, on each database.
func eachSide(t *testing.T, test func(t *testing.T, s *Store, ask func(method, path, body string) (int, string))) {
	for _, name := range []string{"plain", "waggle", "plain on PostgreSQL", "waggle on PostgreSQL"} {
		t.Run(name, func(t *testing.T) {
			var s *Store
			switch name {
			case "plain on PostgreSQL":
				s = newPostgresStore(t, nil)
			case "waggle on PostgreSQL":
				s = newPostgresStore(t, waggle.NewGate(waggle.Config{}))
			default:
				s = newStore(t)
			}
			handler := Plain(s)
			if strings.HasPrefix(name, "waggle") {
				handler = Waggle(s, waggle.NewGate(waggle.Config{Limit: 2}), newRuntime(t), 0)
			}
			server := httptest.NewServer(handler)
			defer server.Close()
			test(t, s, func(method, path, body string) (int, string) {
				request, _ := http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader(body))
				response, err := server.Client().Do(request)
				if err != nil {
					return 0, err.Error()
				}
				defer response.Body.Close()
				text, err := io.ReadAll(response.Body)
				check(t, err)
				return response.StatusCode, string(text)
			})
		})
	}
}

func TestRoutes(t *testing.T) {
	eachSide(t, func(t *testing.T, s *Store, ask func(method, path, body string) (int, string)) {
		for _, c := range []struct {
			method, path, body string
			status             int
			contains           string
		}{
			{"GET", "/products/7", "", 200, `"in_stock":1000`},
			{"POST", "/checkout", order(1, 7, 3), 200, `{"id":1}`},
			{"POST", "/checkout", order(1, 7, 5), 409, "rejected"},
			{"POST", "/checkout", order(2, 7, 998), 409, "not enough in stock"},
			{"GET", "/products/7", "", 200, `"in_stock":997`},
			{"POST", "/checkout", order(2, 7, 997), 200, `{"id":`},
			{"POST", "/checkout", order(3, tiny.Products, 1), 404, "no such product"},
			{"POST", "/checkout", order(3, -1, 1), 404, "no such product"},
			{"POST", "/checkout", order(3, 7, -1), 400, "quantity"},
			{"POST", "/checkout", "{", 400, "JSON"},
			{"POST", "/checkout", strings.Repeat(" ", maxOrderBytes+1), 400, "too large"},
			{"GET", "/products/100", "", 404, "no such product"},
			{"GET", "/products/x", "", 404, "no such product"},
			{"GET", "/search?q=OAK", "", 200, `"name":`},
			{"GET", "/search?q=%25'", "", 200, "[]"},
		} {
			if status, text := ask(c.method, c.path, c.body); status != c.status || !strings.Contains(text, c.contains) {
				t.Errorf("%s %s %.50s: got %d %.200q, want %d and %q", c.method, c.path, c.body, status, text, c.status, c.contains)
			}
		}
		wantOrders(t, s, 2)
	})
}

func TestReportCoversTheYear(t *testing.T) {
	eachSide(t, func(t *testing.T, s *Store, ask func(method, path, body string) (int, string)) {
		var lines []sold
		_, text := ask("GET", "/report", "")
		check(t, json.Unmarshal([]byte(text), &lines))
		var got, want int
		for _, line := range lines {
			got += line.Cents
		}
		check(t, s.readers.QueryRowContext(t.Context(), `SELECT sum(quantity * cents) FROM sales JOIN products USING (sku)`).Scan(&want))
		if got != want {
			t.Errorf("the report adds up to %d cents, want %d", got, want)
		}
	})
}

func TestNothingIsSoldTwice(t *testing.T) {
	eachSide(t, func(t *testing.T, s *Store, ask func(method, path, body string) (int, string)) {
		var customers sync.WaitGroup
		var receipts atomic.Int32
		for n := range 100 {
			customers.Go(func() {
				switch status, text := ask("POST", "/checkout", order(n, n%2, 100)); {
				case status == http.StatusOK:
					receipts.Add(1)
				case !strings.Contains(text, errSoldOut.Error()):
					t.Errorf("got %d %q", status, text)
				}
			})
		}
		customers.Wait()
		if receipts.Load() != 20 {
			t.Errorf("%d orders succeeded, want 20", receipts.Load())
		}
		wantOrders(t, s, 20)
	})
}

// commit reserves the orders, and saves them as one batch.
func commit(t *testing.T, s *Store, orders []Order) ([]stage.Result[Receipt], error) {
	for _, o := range orders {
		_, err := s.reserve(t.Context(), o)
		check(t, err)
	}
	out := make([]stage.Result[Receipt], len(orders))
	return out, s.saveAllReserved(t.Context(), orders, out)
}

func sixtyFour() []Order {
	orders := make([]Order, 64)
	for i := range orders {
		orders[i] = Order{fmt.Sprint(i), i % 5, 1}
	}
	return orders
}

func TestOneBadOrderFailsAlone(t *testing.T) {
	for name, spoil := range map[string]func(*Store, *Order) error{
		"reference used before": func(_ *Store, o *Order) error { o.Reference = "0"; return nil },
		"after its row is in": func(s *Store, o *Order) error { // the trigger breaks the stock's CHECK
			o.SKU, s.stock[9].left = 9, 1
			_, err := writer(s).ExecContext(t.Context(), `UPDATE stock SET opening = 0, quantity = 0 WHERE sku = 9`)
			return err
		},
	} {
		test := func(t *testing.T, s *Store) {
			orders := sixtyFour()
			check(t, spoil(s, &orders[40]))
			out, err := commit(t, s, orders)
			check(t, err)
			if orders[40].SKU == 9 {
				s.stock[9].left-- // what the memory had too many
			}
			for i, result := range out {
				if i == 40 {
					if !errors.Is(result.Err, errRejected) {
						t.Errorf("the bad order got %+v", result)
					}
					continue
				}
				var reference string
				check(t, errors.Join(result.Err,
					s.readers.QueryRowContext(t.Context(), `SELECT reference FROM orders WHERE id = $1`, result.Value.ID).Scan(&reference)))
				if reference != orders[i].Reference {
					t.Errorf("order %d got the receipt for %q", i, reference)
				}
			}
			wantOrders(t, s, 63)
		}
		t.Run(name, func(t *testing.T) { test(t, newStore(t)) })
		t.Run(name+" on PostgreSQL", func(t *testing.T) { test(t, newPostgresStore(t, nil)) })
	}
}

func TestABatchOnPostgresGivesEachOrderItsReceipt(t *testing.T) {
	s, orders := newPostgresStore(t, waggle.NewGate(waggle.Config{})), sixtyFour()
	out, err := commit(t, s, orders)
	check(t, err)
	for i, result := range out {
		var reference string
		check(t, s.readers.QueryRowContext(t.Context(), `SELECT reference FROM orders WHERE id = $1`, result.Value.ID).Scan(&reference))
		if reference != orders[i].Reference {
			t.Errorf("order %d got the receipt for %q", i, reference)
		}
	}
	wantOrders(t, s, 64)
}

func TestBrokenBatchSavesNothing(t *testing.T) {
	s := newStore(t)
	_, err := writer(s).ExecContext(t.Context(), `
		CREATE TRIGGER broken BEFORE INSERT ON orders WHEN new.reference = '40' BEGIN SELECT json('{'); END`)
	check(t, err)
	if _, err := commit(t, s, sixtyFour()); err == nil {
		t.Error("the batch succeeded")
	}
	wantOrders(t, s, 0)
	_, err = commit(t, s, sixtyFour()[:40])
	check(t, err)
	wantOrders(t, s, 40)
}

func TestAuditSeesLostStock(t *testing.T) {
	s := newStore(t)
	_, err := s.reserve(t.Context(), Order{"never saved", 3, 1})
	check(t, err)
	if err := s.Audit(t.Context()); !strings.Contains(fmt.Sprint(err), "product 3") {
		t.Errorf("the audit says %v", err)
	}
}

func TestCancelledCheckoutsAddUp(t *testing.T) {
	const customers, each = 50, 200
	s, rt := newStore(t), newRuntime(t)
	flow := s.checkoutFlow(rt, 0)
	errs := make([]error, customers*each)
	var all sync.WaitGroup
	for c := range customers {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(c)))
			for n := c * each; n < (c+1)*each; n++ {
				ctx, cancel := context.WithCancel(t.Context())
				// From before the call to well after its commit, or never, as a commit can be slow.
				if wait := 1 << random.IntN(19); wait == 1 {
					cancel()
				} else if wait < 1<<18 {
					defer time.AfterFunc(time.Duration(wait)*time.Microsecond/4, cancel).Stop()
				}
				_, errs[n] = flow.Call(ctx, []byte(order(n, random.IntN(tiny.Products), 1)))
				cancel()
			}
		})
	}
	all.Wait()
	check(t, rt.Close(t.Context()))

	var answered, unknown, stopped, saved int
	for n, err := range errs {
		var rows int
		check(t, s.readers.QueryRowContext(t.Context(), `SELECT count(*) FROM orders WHERE reference = ?`, fmt.Sprint(n)).Scan(&rows))
		saved += rows
		switch {
		case err == nil && rows == 1:
			answered++
		case errors.Is(err, context.Canceled) && errors.Is(err, stage.ErrOutcomeUnknown):
			unknown++
		case errors.Is(err, context.Canceled) && rows == 0:
			stopped++
		default:
			t.Errorf("order %d was saved %d times, and its caller got %v", n, rows, err)
		}
	}
	wantOrders(t, s, saved)
	if answered == 0 || unknown == 0 || stopped == 0 {
		t.Errorf("want some of each: %d answered, %d unknown, %d stopped", answered, unknown, stopped)
	}
}
