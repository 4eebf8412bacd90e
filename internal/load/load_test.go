package load_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/load"
)

const ms = time.Millisecond

func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{"load"}) {
		if err := load.Serve(context.Background(), os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

var command = []string{os.Args[0], "load"}

func serve(t *testing.T, h http.HandlerFunc) (address string) {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func TestLoopIsOpen(t *testing.T) {
	requests := make([]load.Request, 50)
	for i := range requests {
		requests[i].At = time.Duration(i) * ms
	}
	var all sync.WaitGroup
	all.Add(len(requests))
	address := serve(t, func(http.ResponseWriter, *http.Request) { all.Done(); all.Wait() })

	outcomes, err := load.RunIn(t.Context(), command, load.Plan{Address: address, Connections: 10, Requests: requests})
	if err != nil || len(outcomes) != len(requests) {
		t.Fatalf("got %d outcomes, %v", len(outcomes), err)
	}
	last := requests[len(requests)-1].At
	for i, o := range outcomes {
		if o.Status != http.StatusOK || o.Latency < last-requests[i].At {
			t.Errorf("request %d was answered before the last was due: %+v", i, o)
		}
	}
}

func TestLatencyCountsFromThePlan(t *testing.T) {
	var running atomic.Int32
	address := serve(t, func(http.ResponseWriter, *http.Request) {
		if running.Add(1) > 1 {
			t.Error("one caller had two requests unanswered")
		}
		time.Sleep(5 * ms)
		running.Add(-1)
	})
	outcomes, err := load.Run(t.Context(), load.Plan{Address: address, Callers: 1, Requests: make([]load.Request, 4)})
	if err != nil {
		t.Fatal(err)
	}
	if o := outcomes[3]; o.Lag < 15*ms || o.Latency < o.Lag+5*ms {
		t.Errorf("the wait to be sent is missing from %+v", o)
	}
}

func TestEveryOutcomeIsKept(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case "refuse":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "fail":
			http.Error(w, "the cause", http.StatusInternalServerError)
		case "break":
			w.Header().Set("Content-Length", "10")
		}
	})
	var requests []load.Request
	for _, body := range []string{"", "refuse", "fail", "break"} {
		requests = append(requests, load.Request{Method: http.MethodPost, Body: body, Target: time.Hour})
	}
	outcomes, err := load.Run(t.Context(), load.Plan{Address: address, Requests: requests})
	if err != nil {
		t.Fatal(err)
	}
	if s := load.Summarize(requests, outcomes); s.Requests != 4 || s.Refused != 1 || s.Failed != 2 || s.LateShare != 0.75 {
		t.Errorf("got %+v", s.Summary)
	}
	if !strings.Contains(outcomes[2].Fault, "the cause") {
		t.Errorf("the fault is %q", outcomes[2].Fault)
	}
}

func TestCancellingEndsTheProcess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() })
	_, err := load.RunIn(ctx, command, load.Plan{Address: address, Requests: []load.Request{{}, {At: time.Hour}}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestProcessSaysWhyItFailed(t *testing.T) {
	_, err := load.RunIn(t.Context(), command, load.Plan{Address: "no port", Connections: 1})
	if !strings.Contains(fmt.Sprint(err), "missing port") {
		t.Errorf("got %v", err)
	}
}

func TestSummarize(t *testing.T) {
	var requests []load.Request
	var outcomes []load.Outcome
	for n := 200; n > 0; n-- {
		requests = append(requests, load.Request{Route: []string{"even", "odd"}[n%2], Target: 190 * ms})
		outcomes = append(outcomes, load.Outcome{Latency: time.Duration(n) * ms, Lag: ms, Status: http.StatusOK})
	}
	report := load.Summarize(requests, outcomes)
	if want := (load.Summary{Requests: 200, MeanTardiness: 0.275, LateShare: 0.05, P50: 100, P99: 198, Worst: 200, LagP99: 1}); report.Summary != want {
		t.Errorf("got %+v, want %+v", report.Summary, want)
	}
	if want := (load.Summary{Requests: 100, MeanTardiness: 0.25, LateShare: 0.05, P50: 99, P99: 197, Worst: 199, LagP99: 1}); report.Routes["odd"] != want {
		t.Errorf("got %+v, want %+v", report.Routes["odd"], want)
	}
}

func TestArrivalsFollowThePhases(t *testing.T) {
	phases := []load.Phase{{Duration: 4 * time.Second, Rate: 1000}, {Duration: time.Second, Rate: 4000}}
	times := load.Arrivals(rand.New(rand.NewPCG(1, 2)), phases, 12*time.Second)
	if !slices.IsSorted(times) {
		t.Error("the times are out of order")
	}
	var perSecond [12]float64
	for _, at := range times {
		perSecond[at/time.Second]++
	}
	for second, got := range perSecond {
		if want := phases[second%5/4].Rate; math.Abs(got-want) > 4*math.Sqrt(want) {
			t.Errorf("second %d has %v arrivals, want about %v", second, got, want)
		}
	}
}
