package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/internal/serving"
)

func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{"load"}) {
		if err := load.Serve(context.Background(), os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// shortConfig returns the settings of a short run, which must leave nothing behind.
func shortConfig(t *testing.T) Config {
	dir, procs := t.TempDir(), runtime.GOMAXPROCS(0)
	t.Setenv("TMPDIR", dir)
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each load process lingers for a second
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Errorf("the demo left %v, %v", left, err)
		}
		if now := runtime.GOMAXPROCS(0); now != procs {
			t.Errorf("GOMAXPROCS went from %d to %d", procs, now)
		}
	})
	return Config{
		Seed: 1, Runs: 1, Duration: 200 * time.Millisecond, Connections: 4,
		Shop:        shop.Size{Products: 500, SalesPerWeek: 100, Stock: 1000},
		LoadCommand: []string{os.Args[0], "load"}, Progress: io.Discard,
	}
}

func TestRun(t *testing.T) {
	c := shortConfig(t)
	c.Runs = 2
	result, err := Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	var printed struct {
		Plain, Waggle map[string]json.RawMessage
		PlainBest     map[string]json.RawMessage `json:"plain_best"`
	}
	text, err := json.Marshal(result)
	if err := errors.Join(err, json.Unmarshal(text, &printed)); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"mean_tardiness_ms", "late_share", "requests", "routes"} {
		if printed.Plain[key] == nil || printed.PlainBest[key] == nil || printed.Waggle[key] == nil {
			t.Errorf("no %q in %s", key, text)
		}
	}
	if len(result.Runs) != 2 || result.Runs[0].Seed != 1 || result.Runs[1].Seed != 2 {
		t.Fatalf("the runs are %+v", result.Runs)
	}
	requests := result.Runs[0].Plain.Requests + result.Runs[1].Plain.Requests
	for _, f := range []Figures{result.Plain, result.PlainBest, result.Waggle} {
		if f.Requests == 0 || f.Requests != requests || f.Refused != 0 || f.Orders == 0 || f.P50 <= 0 {
			t.Errorf("got %+v", f)
		}
	}
	for _, want := range append(slices.Collect(maps.Keys(shop.Targets)), "its best", "median and range of 2 runs") {
		if !strings.Contains(result.String(), want) {
			t.Errorf("no %q in\n%s", want, result)
		}
	}
}

func TestEachSideHasItsOwnGOMAXPROCS(t *testing.T) {
	c, cores := shortConfig(t), runtime.GOMAXPROCS(0)
	c.Procs = 100
	db, err := openGatedDatabase(t.Context(), c, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer db.store.Close()
	for s, want := range map[*side]int{asPlainGo(db): cores, atItsBest(c, db): 100, withWaggle(c, db): 8 * cores} {
		s.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if got := runtime.GOMAXPROCS(0); got != want {
				t.Errorf("%s has %d Ps, want %d", s.Name, got, want)
			}
		})
		_, err := s.send(t.Context(), c, load.Plan{Requests: make([]load.Request, 1)})
		if err := errors.Join(err, s.close()); err != nil {
			t.Error(err)
		}
	}
}

// An interrupter cancels a run when its progress reaches a step.
type interrupter struct {
	step   string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if strings.HasPrefix(string(p), i.step) {
		time.AfterFunc(20*time.Millisecond, i.cancel)
	}
	return len(p), nil
}

func TestInterruptLeavesNothing(t *testing.T) {
	for _, step := range []string{"Stocking", "Round 1 of 1, Waggle"} {
		t.Run(step, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			c := shortConfig(t)
			c.Progress = interrupter{step, cancel}
			if _, err := Run(ctx, c); err == nil {
				t.Error("the run went on to its end")
			}
		})
	}
}

func TestOnPostgresOnlyTheUsersTablesAreLeft(t *testing.T) {
	url := pgtest.Database(t)
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), `CREATE TABLE orders AS SELECT 1 AS theirs`); err != nil {
		t.Fatal(err)
	}
	for _, step := range []string{"never", "Stocking", "Round 1 of 1, Waggle"} {
		t.Run("interrupted="+step, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			c := shortConfig(t)
			c.Database, c.Progress = url, interrupter{step, cancel}
			if result, err := Run(ctx, c); (err == nil) != (step == "never") || err == nil && result.Waggle.Orders == 0 {
				t.Errorf("got %+v, %v", result, err)
			}
			var schemas, rows int
			err := conn.QueryRow(t.Context(), `SELECT count(*), (SELECT count(theirs) FROM orders) FROM pg_namespace WHERE nspname LIKE 'waggle%'`).Scan(&schemas, &rows)
			if schemas != 0 || rows != 1 || err != nil {
				t.Errorf("%d schemas are left, and %d of the user's 1 row (%v)", schemas, rows, err)
			}
		})
	}

	c := shortConfig(t)
	c.Database, c.Connections = url, 500
	if _, err := Run(t.Context(), c); !strings.Contains(fmt.Sprint(err), "need 532 connections") {
		t.Errorf("with too many connections: %v", err)
	}
}

func TestADatabaseThatIsNotPostgresIsNamed(t *testing.T) {
	c := shortConfig(t)
	c.Database = "shop.db"
	if _, err := Run(t.Context(), c); !strings.Contains(fmt.Sprint(err), "postgres://") {
		t.Errorf("got %v", err)
	}
}

func TestTraffic(t *testing.T) {
	const capacity = 4000
	c := Config{Seed: 7, Duration: 7 * time.Second, Shop: shop.FullSize}
	requests := traffic(c, 0, capacity)
	if !slices.Equal(requests, traffic(c, 0, capacity)) {
		t.Error("one seed gave two kinds of traffic")
	}
	routes := map[string]int{}
	for _, r := range requests[:1000] {
		routes[r.Route]++
	}
	if routes[shop.RouteProduct] != 850 || routes[shop.RouteCheckout] != 50 || routes[shop.RouteSearch] != 90 || routes[shop.RouteReport] != 10 {
		t.Errorf("the mix is %v", routes)
	}

	wantLoads := func(requests []load.Request, want ...float64) {
		t.Helper()
		got := make([]float64, len(want))
		for _, r := range requests {
			got[r.At/time.Second] += 1.0 / capacity
		}
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a/b-1) < 0.1 }) {
			t.Errorf("the loads are %.2f, want %v", got, want)
		}
	}
	wantLoads(requests, 0.5, 2, 0.5, 0.5, 0.5)
	wantLoads(traffic(c, 1, capacity), 0.5, 2)
	c.Steady = true
	wantLoads(traffic(c, 0, capacity), 0.5, 0.5, 0.5, 0.5, 0.5)
}

func TestVerdictReportsALoss(t *testing.T) {
	for want, got := range map[string]string{
		"2.00 ms with Waggle, 9.00 ms without; 4.5 times lower":  verdict(9, 2),
		"9.00 ms with Waggle, 2.00 ms without; 4.5 times higher": verdict(2, 9),
		"0.00 ms with Waggle, 0.01 ms without":                   verdict(0.01, 0),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	_, err := Run(t.Context(), Config{MaxBatch: -1, Procs: -1, Connections: -1})
	for _, want := range []string{"duration", "runs", "batch", "procs", "connections"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q does not name %s", err, want)
		}
	}
}

func TestServeShowsTheShopUnderLoadUntilStopped(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	l, err := serving.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c, ready, ended := shortConfig(t), make(chan struct{}), make(chan error, 1)
	go func() { ended <- Serve(ctx, c, l, func() { close(ready) }) }()
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	defer func() {
		stop()
		if err := <-ended; err != nil {
			t.Errorf("stopping: %v", err)
		}
	}()

	var report struct {
		Sources []struct {
			Name  string
			Total struct{ Ended int }
		}
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/?report-after=0", l.Addr()), nil)
	request.Close = true
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(100 * time.Millisecond) {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(json.NewDecoder(response.Body).Decode(&report), response.Body.Close()); err != nil {
			t.Fatal(err)
		}
		if s := report.Sources; s[0].Name == "shop" && s[0].Total.Ended > 0 && s[1].Name == "checkout" && s[1].Total.Ended > 0 {
			return
		}
	}
	t.Errorf("no traffic shows in %+v", report)
}
