package wagglehttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

// A partner takes so long to answer, and then so long to send its body.
type partner struct {
	header, body time.Duration
	closed       bool
}

func (p *partner) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(p.header):
		return &http.Response{StatusCode: http.StatusOK, Body: p}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (p *partner) Read(b []byte) (int, error) {
	time.Sleep(p.body)
	return copy(b, "{}"), io.EOF
}

func (p *partner) Close() error {
	p.closed = true
	return nil
}

func (p *partner) call(ctx context.Context, timeout time.Duration) error {
	r, _ := http.NewRequestWithContext(ctx, "GET", "http://partner.invalid/", nil)
	response, err := (&http.Client{Transport: wagglehttp.OutsideTransport(p), Timeout: timeout}).Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	return err
}

// admit is occupy with a context that lasts.
func admit(t *testing.T, gate *waggle.Gate) *waggle.Permit {
	permit, err := gate.Enter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(permit.Leave)
	return permit
}

func wantRunning(t *testing.T, gate *waggle.Gate, want int) {
	t.Helper()
	if got := gate.Stats().Running; got != want {
		t.Errorf("%d slots are held, want %d", got, want)
	}
}

func TestCallsToAPartnerHoldNoSlotAndAreNoPartOfTheLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Limit: 1})
		permit := admit(t, gate)
		time.Sleep(10 * time.Millisecond)
		var calls sync.WaitGroup
		for _, p := range []*partner{{header: time.Second}, {header: 2 * time.Second}, {header: 2 * time.Second, body: 2 * time.Second}} {
			calls.Go(func() {
				if err := p.call(permit.Context(), 0); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(time.Second / 2)
		for range 4 {
			wantRunning(t, gate, 0)
			time.Sleep(time.Second)
		}
		calls.Wait()
		wantRunning(t, gate, 1)
		permit.Leave()
		if got := gate.Stats().Classes[0].Length; got != 511*time.Millisecond {
			t.Errorf("the length is %v, want the 510 ms with no call and a read's grace", got)
		}
	})
}

func TestAHandlerHasItsSlotAfterACallTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Limit: 1})
		permit, began := admit(t, gate), time.Now()
		time.AfterFunc(time.Millisecond, func() { time.AfterFunc(5*time.Second, occupy(t, gate).Leave) })
		err := (&partner{header: time.Hour}).call(permit.Context(), time.Second)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) < 5*time.Second {
			t.Errorf("got %v after %v, beside other work at a limit of 1", err, time.Since(began))
		}
		wantRunning(t, gate, 1)
	})
}

// The caller may hold a lock that the work with the slots needs, and its timeout also covers the body.
func TestTheLevelKeepsACallsAnswerOnlyBriefly(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{0: 350 * time.Millisecond, 200 * time.Millisecond: 150 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{Level: 1})
			permit, began := admit(t, gate), time.Now()
			time.AfterFunc(time.Millisecond, func() { occupy(t, gate) })
			if err := (&partner{header: 100 * time.Millisecond}).call(permit.Context(), timeout); err != nil || time.Since(began) != want {
				t.Errorf("got %v after %v, want %v", err, time.Since(began), want)
			}
		})
	}
}

func TestACallFailsIfItsSlotNeverComesBack(t *testing.T) {
	for _, p := range []*partner{{header: time.Second}, {body: time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			err := p.call(admit(t, stalledGate(t)).Context(), 0)
			if !errors.Is(err, waggle.ErrInterrupted) || errors.Is(err, waggle.ErrOverloaded) || !p.closed {
				t.Errorf("got %v from %+v", err, p)
			}
		})
	}
}

// Gin gives a request's context to another request, while the slower of two hedged calls may go on.
func TestACallThatOutlastsItsRequestFreesNoOtherSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Limit: 1})
		first := admit(t, gate)
		pooled := &struct{ context.Context }{first.Context()}
		r, _ := http.NewRequestWithContext(pooled, "GET", "http://partner.invalid/", nil)
		response, err := wagglehttp.OutsideTransport(&partner{body: time.Second}).RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		first.Leave()
		pooled.Context = admit(t, gate).Context()
		time.AfterFunc(time.Second/2, func() { wantRunning(t, gate, 1) })
		if _, err := io.ReadAll(response.Body); err != nil {
			t.Error(err)
		}
	})
}

func TestAServiceCanCallItselfAtALimitOfOne(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.Handler) server) {
		var s server
		mux := muxOf(ok, "/part")
		mux.HandleFunc("/whole", func(w http.ResponseWriter, r *http.Request) {
			client, parts := &http.Client{Transport: wagglehttp.OutsideTransport(s.Client().Transport)}, make([]string, 4)
			var calls sync.WaitGroup
			for i := range parts {
				calls.Go(func() {
					call, _ := http.NewRequestWithContext(r.Context(), "GET", s.URL+"/part", nil)
					if response, err := client.Do(call); err == nil {
						defer response.Body.Close()
						body, _ := io.ReadAll(response.Body)
						parts[i] = string(body)
					}
				})
			}
			calls.Wait()
			_, _ = io.WriteString(w, strings.Join(parts, " "))
		})
		s = serve(wagglehttp.Handler(waggle.NewGate(waggle.Config{Limit: 1}), mux))
		s.get("/whole").want(t, 200, "ok ok ok ok")
	})
}

func TestAnUpgradedResponseKeepsItsConnection(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "echo")
		w.WriteHeader(http.StatusSwitchingProtocols)
	}))
	r, _ := http.NewRequestWithContext(admit(t, waggle.NewGate(waggle.Config{})).Context(), "GET", s.URL, nil)
	response, err := wagglehttp.OutsideTransport(s.Client().Transport).RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, ok := response.Body.(io.ReadWriteCloser); !ok {
		t.Errorf("the body is a %T", response.Body)
	}
}
