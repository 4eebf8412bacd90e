package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

const asShop = "WAGGLE_TEST_AS_SHOP"

func TestMain(m *testing.M) {
	if os.Getenv(asShop) == "" {
		m.Run()
	} else {
		main()
	}
}

// start runs the shop in a process of its own, and gives the last word of each line that it prints.
func start(t *testing.T, args ...string) (next func() string) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), asShop+"=1", "TMPDIR="+t.TempDir()), os.Stderr
	out, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewScanner(out)
	return func() string {
		if !lines.Scan() {
			t.Fatalf("the shop with %q ended", args)
		}
		return lines.Text()[strings.LastIndex(lines.Text(), " ")+1:]
	}
}

func TestTheCheckoutIsTheSameInOneProcessAndInThree(t *testing.T) {
	for name, placement := range map[string][]string{"one": {"parse,stock,save"}, "three": {"parse", "stock", "save"}} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "shop.db")
			says := start(t, "-db", path, "-runs", placement[0], "-listen", "127.0.0.1:0")
			nats, checkout := says(), says()
			for _, runs := range placement[1:] {
				start(t, "-db", path, "-runs", runs, "-url", nats)()
			}

			var mu sync.Mutex
			var customers sync.WaitGroup
			statuses := map[int]int{}
			for n := range 90 { // 30 each want 2 of products 0 and 1, and 30 want none
				customers.Go(func() {
					body := fmt.Sprintf(`{"reference": "r%d", "sku": %d, "quantity": %d}`, n, n%2, min(n%3, 1)*2)
					request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, checkout, strings.NewReader(body))
					response, err := http.DefaultClient.Do(request)
					if err != nil {
						t.Error(err)
						return
					}
					response.Body.Close()
					mu.Lock()
					defer mu.Unlock()
					statuses[response.StatusCode]++
				})
			}
			customers.Wait()
			if want := (map[int]int{200: 50, 409: 10, 400: 30}); !maps.Equal(statuses, want) {
				t.Errorf("got the statuses %v, want %v", statuses, want)
			}

			var reserved, saved int
			err := open(t, path).QueryRowContext(t.Context(), `SELECT (SELECT sum(reserved) FROM stock), sum(quantity) FROM orders`).Scan(&reserved, &saved)
			if err != nil || reserved != 2*stockOfEach || saved != reserved {
				t.Errorf("%d reserved and %d saved: %v", reserved, saved, err)
			}
		})
	}
}

func open(t *testing.T, path string) store {
	db, err := openStore(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func TestTheStoreRefusesAnOwnerThatWasReplaced(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "shop.db"))
	for _, c := range []struct {
		token uint64
		want  error
	}{{1, nil}, {2, nil}, {1, errReplaced}, {2, nil}} {
		if err := db.fenced(t.Context(), "save", stage.Partition{Token: c.token}, func(*sql.Tx) error { return nil }); !errors.Is(err, c.want) {
			t.Errorf("token %d: got %v, want %v", c.token, err, c.want)
		}
	}
}

func TestOnlyACheckoutThatNeverRanInvitesARetry(t *testing.T) {
	for err, want := range map[error]int{
		waggle.ErrRoomFull:   http.StatusServiceUnavailable,
		wagglenats.ErrNoNode: http.StatusServiceUnavailable,
		stage.ErrClosed:      http.StatusServiceUnavailable,
		errors.Join(wagglenats.ErrNoNode, stage.ErrOutcomeUnknown):   http.StatusInternalServerError,
		errors.Join(wagglenats.ErrNodeLost, stage.ErrOutcomeUnknown): http.StatusInternalServerError,
		waggle.Interrupted(waggle.ErrRoomFull):                       http.StatusInternalServerError,
		errors.New("the disk is full"):                               http.StatusInternalServerError,
	} {
		checkout := func(context.Context, []byte) (Receipt, error) { return Receipt{}, err }
		w := httptest.NewRecorder()
		routes(checkout).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/checkout", nil))
		if w.Code != want {
			t.Errorf("%q got %d, want %d", err, w.Code, want)
		}
	}
}
