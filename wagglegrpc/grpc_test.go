package wagglegrpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/leaktest"
	"github.com/waggle/waggle/wagglegrpc"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

const (
	unaryMethod  = pb.TestService_UnaryCall_FullMethodName
	outputMethod = pb.TestService_StreamingOutputCall_FullMethodName
	duplexMethod = pb.TestService_FullDuplexCall_FullMethodName
)

type service struct {
	pb.UnimplementedTestServiceServer
}

func describe(ctx context.Context) *pb.Payload {
	work := waggle.From(ctx)
	return &pb.Payload{Body: fmt.Append(nil, work.Within.Round(time.Minute), work.Tenant)}
}

func (service) EmptyCall(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }

func (service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	switch code := codes.Code(r.GetResponseStatus().GetCode()); code {
	case codes.OK:
		return &pb.SimpleResponse{Payload: describe(ctx)}, nil
	case codes.Internal:
		panic("broken")
	default:
		return nil, status.Error(code, "as asked")
	}
}

// StreamingOutputCall sends what it is asked for, and then idles.
func (service) StreamingOutputCall(r *pb.StreamingOutputCallRequest, s pb.TestService_StreamingOutputCallServer) error {
	for _, p := range r.ResponseParameters {
		if err := s.Send(&pb.StreamingOutputCallResponse{Payload: &pb.Payload{Body: make([]byte, p.Size)}}); err != nil {
			return err
		}
	}
	<-s.Context().Done()
	return nil
}

func (service) StreamingInputCall(s pb.TestService_StreamingInputCallServer) error {
	r, err := s.Recv()
	if err != nil {
		return err
	}
	return s.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: int32(len(r.Payload.Body))})
}

func (service) FullDuplexCall(s pb.TestService_FullDuplexCallServer) error {
	if err := s.Send(&pb.StreamingOutputCallResponse{Payload: describe(s.Context())}); err != nil {
		return err
	}
	_, err := s.Recv()
	return err
}

type client struct {
	pb.TestServiceClient
	health healthpb.HealthClient
}

func serve(t testing.TB, options []grpc.ServerOption, dial ...grpc.DialOption) client {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(options...)
	pb.RegisterTestServiceServer(server, service{})
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///"+l.Addr().String(), append(dial, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return client{pb.NewTestServiceClient(conn), healthpb.NewHealthClient(conn)}
}

func (c client) background(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.UnaryCall(ctx, &pb.SimpleRequest{})
		done <- err
	}()
	return done
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// await polls, because sockets keep a test out of a synctest bubble.
func await(t *testing.T, gate *waggle.Gate, ok func(waggle.Stats) bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !ok(gate.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the gate stays at %+v", gate.Stats())
		}
	}
}

func samples(gate *waggle.Gate, method string) uint64 {
	for _, c := range gate.Stats().Classes {
		if c.Name == method {
			return c.Samples
		}
	}
	return 0
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestRefusalCarriesPushback(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1, Room: 1})
	c := serve(t, wagglegrpc.Config{
		Classify: func(context.Context, string) waggle.Work { return waggle.Work{Length: 250 * time.Millisecond} },
		Bypass:   func(_ context.Context, method string) bool { return strings.HasSuffix(method, "/EmptyCall") },
	}.ServerOptions(gate))
	holder := must(gate.Enter(t.Context()))
	waiter := c.background(t.Context())
	await(t, gate, func(s waggle.Stats) bool { return s.Waiting == 1 })

	var trailer metadata.MD
	_, err := c.UnaryCall(t.Context(), &pb.SimpleRequest{}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.Unavailable)
	stream := must(c.FullDuplexCall(t.Context()))
	_, err = stream.Recv()
	wantCode(t, err, codes.Unavailable)
	for _, md := range []metadata.MD{trailer, stream.Trailer()} {
		if got := fmt.Sprint(md["grpc-retry-pushback-ms"]); got != "[250]" {
			t.Errorf("the pushback is %s, want [250]", got)
		}
	}

	must(c.health.Check(t.Context(), &healthpb.HealthCheckRequest{}))
	must(must(c.health.Watch(t.Context(), &healthpb.HealthCheckRequest{})).Recv())
	must(c.EmptyCall(t.Context(), &pb.Empty{}))
	holder.Leave()
	wantCode(t, <-waiter, codes.OK)
}

func TestClientRetriesByThePushback(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: time.Millisecond})
	holder := must(gate.Enter(t.Context()))
	var attempts atomic.Int32
	c := serve(t, wagglegrpc.Config{Classify: func(context.Context, string) waggle.Work {
		if attempts.Add(1) == 3 {
			holder.Leave()
		}
		return waggle.Work{}
	}}.ServerOptions(gate), grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 3, "retryableStatusCodes": ["UNAVAILABLE"],
		"initialBackoff": "86400s", "maxBackoff": "86400s", "backoffMultiplier": 1}}]}`))
	ctx, cancel := context.WithCancel(t.Context()) // a deadline would lift MaxWait
	defer time.AfterFunc(10*time.Second, cancel).Stop()
	defer cancel()
	wantCode(t, <-c.background(ctx), codes.OK)
	if refused := gate.Stats().Refused.Total(); refused != 2 {
		t.Errorf("%d attempts were refused, want 2", refused)
	}
}

func TestEndedCallsNeverRun(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	returned := make(chan error, 1)
	record := grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if len(metadata.ValueFromIncomingContext(ctx, "expired")) > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 0)
			defer cancel()
		}
		reply, err := next(ctx, r)
		returned <- err
		return reply, err
	})
	c := serve(t, append([]grpc.ServerOption{record}, wagglegrpc.ServerOptions(gate)...))
	defer must(gate.Enter(t.Context())).Leave()

	ctx, cancel := context.WithCancel(t.Context())
	call := c.background(ctx)
	await(t, gate, func(s waggle.Stats) bool { return s.Waiting == 1 })
	cancel()
	wantCode(t, <-call, codes.Canceled)
	wantCode(t, <-returned, codes.Canceled)

	wantCode(t, <-c.background(metadata.AppendToOutgoingContext(t.Context(), "expired", "yes")), codes.DeadlineExceeded)
	if s := gate.Stats(); s.Admitted != 1 || s.Waiting != 0 {
		t.Errorf("the gate is at %+v", s)
	}
}

func TestFailuresFreeTheSlotAndKeepTheirCode(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	recovery := grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
		defer func() {
			if recover() != nil {
				err = status.Error(codes.Internal, "recovered")
			}
		}()
		return next(ctx, r)
	})
	c := serve(t, append([]grpc.ServerOption{recovery}, wagglegrpc.ServerOptions(gate)...))
	for _, code := range []codes.Code{codes.Internal, codes.NotFound, codes.Unavailable, codes.OK} {
		var trailer metadata.MD
		_, err := c.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(code)}}, grpc.Trailer(&trailer))
		wantCode(t, err, code)
		if trailer["grpc-retry-pushback-ms"] != nil {
			t.Errorf("a handler's %v came with pushback", code)
		}
	}
	if s := gate.Stats(); s.Running != 0 || samples(gate, unaryMethod) == 0 {
		t.Errorf("the gate is at %+v", s)
	}
}

func TestARefusalInsideAHandlerInvitesNoRetry(t *testing.T) {
	refusal := &waggle.OverloadError{Reason: waggle.ErrRoomFull}
	seen := make(chan error, 1)
	outer := grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		reply, err := next(ctx, r)
		seen <- err
		return reply, err
	})
	inner := grpc.ChainUnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) { return nil, refusal })
	c := serve(t, append(append([]grpc.ServerOption{outer}, wagglegrpc.ServerOptions(waggle.NewGate(waggle.Config{}))...), inner))
	var trailer metadata.MD
	_, err := c.UnaryCall(t.Context(), &pb.SimpleRequest{}, grpc.Trailer(&trailer))
	wantCode(t, err, codes.Unknown)
	if err := <-seen; errors.Is(err, waggle.ErrOverloaded) || trailer["grpc-retry-pushback-ms"] != nil {
		t.Errorf("the handler ran, yet its call ended with %v and %v", err, trailer)
	}
}

func TestOpenStreamsHoldNoSlot(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 4})
	c := serve(t, wagglegrpc.ServerOptions(gate))
	opened := uint64(0)
	open := func(n int, sizes ...int32) {
		var r pb.StreamingOutputCallRequest
		for _, size := range sizes {
			r.ResponseParameters = append(r.ResponseParameters, &pb.ResponseParameters{Size: size})
		}
		for range n {
			must(c.StreamingOutputCall(t.Context(), &r))
		}
		opened += uint64(n)
		await(t, gate, func(s waggle.Stats) bool { return s.Admitted == opened && s.InProgress == 0 })
	}
	for range 100 {
		must(must(c.FullDuplexCall(t.Context())).Recv())
		opened++
	}
	open(100) // these never answer
	if n := samples(gate, duplexMethod) + samples(gate, outputMethod); n != 0 {
		t.Errorf("idle streams taught %d lengths", n)
	}
	open(4, 1<<20, 1<<20, 1<<20) // and nobody reads these
	wantCode(t, <-c.background(t.Context()), codes.OK)
}

func TestServerStreamHoldsItsSlotUntilItAnswers(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	running := make(chan int, 2)
	watch := grpc.ChainStreamInterceptor(func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
		running <- gate.Stats().Running
		err := s.SendMsg(&pb.StreamingOutputCallResponse{})
		running <- gate.Stats().Running
		return err
	})
	c := serve(t, append(wagglegrpc.ServerOptions(gate), watch))
	must(must(c.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})).Recv())
	if before, after := <-running, <-running; before != 1 || after != 0 || samples(gate, outputMethod) != 1 {
		t.Errorf("%d slots before the answer and %d after, at %+v", before, after, gate.Stats())
	}
}

func TestAStreamThatPanicsBeforeItAnswersCountsAsFailed(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	recovery := grpc.ChainStreamInterceptor(func(server any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
		defer func() { err = status.Error(codes.Internal, fmt.Sprint(recover())) }()
		return next(server, s)
	})
	broken := grpc.ChainStreamInterceptor(func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error { panic("broken") })
	c := serve(t, append(append([]grpc.ServerOption{recovery}, wagglegrpc.ServerOptions(gate)...), broken))
	_, err := must(c.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})).Recv()
	if wantCode(t, err, codes.Internal); gate.Stats().Failed != 1 {
		t.Errorf("the counts are %+v", gate.Stats().Counts)
	}
}

func TestTargetsTravelFromTrustedPeers(t *testing.T) {
	minute := waggle.With(t.Context(), waggle.Work{Within: time.Minute})
	copied := metadata.AppendToOutgoingContext(t.Context(), "waggle-target-ms", "60000")
	for name, c := range map[string]struct {
		ctx           context.Context
		peer          string
		unary, stream string
	}{
		"trusted":   {minute, "127.0.0.0/8", "1m0sacme", "1m0sacme"},
		"untrusted": {minute, "192.0.2.0/24", "5m0sacme", "1h0m0sacme"},
		"looser":    {waggle.With(t.Context(), waggle.Work{Within: 9 * time.Minute}), "127.0.0.0/8", "5m0sacme", "9m0sacme"},
		"copied":    {copied, "127.0.0.0/8", "5m0sacme", "1h0m0sacme"},
	} {
		client := serve(t, wagglegrpc.Config{
			Targets:      map[string]time.Duration{"/grpc.testing.TestService/": time.Hour, unaryMethod: 5 * time.Minute},
			Classify:     func(context.Context, string) waggle.Work { return waggle.Work{Tenant: "acme"} },
			TrustedPeers: []netip.Prefix{netip.MustParsePrefix(c.peer)},
		}.ServerOptions(waggle.NewGate(waggle.Config{})), wagglegrpc.DialOptions()...)
		unary := must(client.UnaryCall(c.ctx, &pb.SimpleRequest{})).Payload.Body
		stream := must(must(client.FullDuplexCall(c.ctx)).Recv()).Payload.Body
		if string(unary) != c.unary || string(stream) != c.stream {
			t.Errorf("%s: got %s and %s, want %s and %s", name, unary, stream, c.unary, c.stream)
		}
	}
}

func TestBadConfig(t *testing.T) {
	config := wagglegrpc.Config{
		Targets:      map[string]time.Duration{"shop.Catalog/Search": time.Second, "/shop.Catalog/*": time.Second, "/a.B/C": 0},
		TrustedPeers: []netip.Prefix{{}},
	}
	err := config.Validate()
	for _, want := range []string{`"shop.Catalog/Search"`, `"/shop.Catalog/*"`, "0s is not positive", "TrustedPeers[0]"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Validate says %q, without %q", err, want)
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("ServerOptions did not panic")
		}
	}()
	config.ServerOptions(waggle.NewGate(waggle.Config{}))
}
