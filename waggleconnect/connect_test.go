package waggleconnect_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/leaktest"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/waggleconnect"
	"github.com/waggle/waggle/wagglehttp"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

type text = wrapperspb.StringValue

const (
	get, search, health = "/shop.Catalog/Get", "/shop.Catalog/Search", "/grpc.health.v1.Health/Check"
	watch, chat         = "/shop.Feed/Watch", "/shop.Feed/Chat"
)

func describe(ctx context.Context) *text {
	work := waggle.From(ctx)
	return wrapperspb.String(fmt.Sprint(work.Within.Round(time.Minute), work.Tenant))
}

func unary(ctx context.Context, r *connect.Request[text]) (*connect.Response[text], error) {
	switch r.Msg.Value {
	case "fail":
		return nil, connect.NewError(connect.CodeDataLoss, waggle.ErrRoomFull)
	case "cached":
		return nil, connect.NewNotModifiedError(nil)
	case "panic":
		panic("broken")
	}
	return connect.NewResponse(describe(ctx)), nil
}

type server struct{ *httptest.Server }

func serve(t *testing.T, interceptors ...connect.Interceptor) server {
	mux, option := http.NewServeMux(), connect.WithInterceptors(interceptors...)
	for _, procedure := range []string{get, search, health} {
		mux.Handle(procedure, connect.NewUnaryHandler(procedure, unary, option))
	}
	mux.Handle(watch, connect.NewServerStreamHandler(watch, func(ctx context.Context, _ *connect.Request[text], s *connect.ServerStream[text]) error {
		err := s.Send(describe(ctx))
		<-ctx.Done()
		return err
	}, option))
	mux.Handle(chat, connect.NewBidiStreamHandler(chat, func(ctx context.Context, _ *connect.BidiStream[text, text]) error {
		<-ctx.Done()
		return nil
	}, option))
	s := httptest.NewUnstartedServer(mux)
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return server{s}
}

func (s server) client(procedure string, options ...connect.ClientOption) *connect.Client[text, text] {
	return connect.NewClient[text, text](s.Client(), s.URL+procedure, options...)
}

func (s server) call(ctx context.Context, procedure, message string, options ...connect.ClientOption) (string, error) {
	request := connect.NewRequest(wrapperspb.String(message))
	request.Header().Set("Tenant", "ann")
	response, err := s.client(procedure, options...).CallUnary(ctx, request)
	if err != nil {
		return "", err
	}
	return response.Msg.Value, nil
}

var protocols = []connect.ClientOption{connect.WithProtoJSON(), connect.WithGRPC(), connect.WithGRPCWeb()}

func TestAProcedureIsOneClassInEveryProtocol(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	s := serve(t, waggleconnect.Config{
		Targets: map[string]time.Duration{search: time.Minute, "/shop.Catalog/": time.Hour},
		Classify: func(_ context.Context, _ string, header http.Header) waggle.Work {
			return waggle.Work{Tenant: header.Get("Tenant")}
		},
	}.Interceptor(gate))
	for _, protocol := range protocols {
		for procedure, want := range map[string]string{search: "1m0sann", get: "1h0m0sann", health: "0s"} {
			if got, err := s.call(t.Context(), procedure, "", protocol); got != want {
				t.Errorf("%s gave %q, %v; want %q", procedure, got, err, want)
			}
		}
	}
	routertest.WantClasses(t, gate, get, search)
	routertest.WantOutcomes(t, gate, 0, 6)
}

// seeing returns an interceptor that reports each unary handler's error.
func seeing(errs chan<- error) connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, r connect.AnyRequest) (connect.AnyResponse, error) {
			response, err := next(ctx, r)
			errs <- err
			return response, err
		}
	}
}

func TestEarlierInterceptorsSeeARefusal(t *testing.T) {
	seen := make(chan error, 1)
	s := serve(t, seeing(seen), waggleconnect.Config{
		Bypass: func(_ context.Context, procedure string, _ http.Header) bool { return procedure == search },
	}.Interceptor(routertest.FullGate(t)))
	for _, protocol := range protocols {
		_, err := s.call(t.Context(), get, "", protocol)
		if e, ok := errors.AsType[*connect.Error](err); !ok || e.Code() != connect.CodeUnavailable || e.Meta().Get("Retry-After") != "3" {
			t.Errorf("the client got %v", err)
		}
		if err := <-seen; !errors.Is(err, waggle.ErrRoomFull) {
			t.Errorf("the interceptor saw %v", err)
		}
		stream, err := s.client(watch, protocol).CallServerStream(t.Context(), connect.NewRequest(&text{}))
		if err != nil || stream.Receive() || connect.CodeOf(stream.Err()) != connect.CodeUnavailable || stream.Close() != nil {
			t.Fatalf("a stream got %v", err)
		}
	}
	if _, err := s.call(t.Context(), search, ""); err != nil {
		t.Errorf("a call that skips the gate got %v", err)
	}
}

func TestErrorsAndPanicsAreFailures(t *testing.T) {
	gate, seen := waggle.NewGate(waggle.Config{Limit: 1}), make(chan error, 1)
	s := serve(t, seeing(seen), waggleconnect.Interceptor(gate))
	if _, err := s.call(t.Context(), get, "fail"); connect.CodeOf(err) != connect.CodeDataLoss {
		t.Errorf("the handler's error became %v", err)
	}
	if err := <-seen; errors.Is(err, waggle.ErrOverloaded) || !errors.Is(err, waggle.ErrInterrupted) {
		t.Errorf("a refusal inside the handler became %v", err)
	}
	if _, err := s.call(t.Context(), get, "panic"); err == nil {
		t.Error("a panic gave no error")
	}
	routertest.WantOutcomes(t, gate, 2, 0)
}

func TestNotModifiedIsNoFailure(t *testing.T) {
	gate, safe := waggle.NewGate(waggle.Config{}), connect.WithIdempotency(connect.IdempotencyNoSideEffects)
	h := connect.NewUnaryHandler(get, unary, safe, connect.WithInterceptors(waggleconnect.Interceptor(gate)))
	if w := routertest.Call(h, "GET", get+"?encoding=json&message=%22cached%22"); w.Code != http.StatusNotModified {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
	routertest.WantOutcomes(t, gate, 0, 1)
}

func TestOpenStreamsHoldNoSlot(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	s := serve(t, waggleconnect.Config{Targets: map[string]time.Duration{watch: time.Minute}}.Interceptor(gate))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := s.client(watch).CallServerStream(ctx, connect.NewRequest(&text{}))
	if err != nil || !stream.Receive() || stream.Msg().Value != "1m0s" || gate.Stats().Running != 0 {
		t.Fatalf("got %v, with the gate at %+v", err, gate.Stats())
	}
	both := s.client(chat).CallBidiStream(ctx)
	if err := both.Send(&text{}); err != nil {
		t.Fatal(err)
	}
	routertest.Await(t, gate, func(s waggle.Stats) bool { return s.Admitted == 2 && s.InProgress == 0 })
	routertest.WantOutcomes(t, gate, 0, 1)
	cancel()
	_, _, _ = stream.Close(), both.CloseRequest(), both.CloseResponse()
}

func TestAClientSendsItsTargetAndFreesItsSlot(t *testing.T) {
	front := waggle.NewGate(waggle.Config{})
	s := serve(t, waggleconnect.Config{
		TrustedPeers: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		Classify: func(context.Context, string, http.Header) waggle.Work {
			return waggle.Work{Tenant: fmt.Sprint(" with ", front.Stats().Running, " running")}
		},
	}.Interceptor(waggle.NewGate(waggle.Config{})))
	s.Client().Transport = wagglehttp.OutsideTransport(wagglehttp.Transport(s.Client().Transport))
	err := front.Do(waggle.With(t.Context(), waggle.Work{Within: time.Hour}), func(ctx context.Context) error {
		// A program may give its clients the interceptors of its handlers.
		got, err := s.call(ctx, get, "", connect.WithInterceptors(waggleconnect.Interceptor(routertest.FullGate(t))))
		if got != "1h0m0s with 0 running" {
			t.Errorf("the handler saw %q", got)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestBadTargetsAreRefused(t *testing.T) {
	for _, key := range []string{"shop.Catalog/Get", "/shop.Catalog", "/shop.Catalog/*", "GET " + get} {
		if (waggleconnect.Config{Targets: map[string]time.Duration{key: time.Second}}).Validate() == nil {
			t.Errorf("%q passed", key)
		}
	}
}
