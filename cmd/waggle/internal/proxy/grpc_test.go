package proxy

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglegrpc"
)

type service struct {
	pb.UnimplementedTestServiceServer
	running chan struct{}
}

func (service) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	deadline, _ := ctx.Deadline()
	times := fmt.Sprint(waggle.From(ctx).Within.Round(time.Minute), time.Until(deadline).Round(time.Minute))
	return &pb.SimpleResponse{Username: times}, grpc.SetTrailer(ctx, metadata.Pairs("cost", "3"))
}

func (service) FullDuplexCall(s pb.TestService_FullDuplexCallServer) error {
	for {
		r, err := s.Recv()
		if err != nil || r.Payload == nil {
			return status.Error(codes.Aborted, "goodbye")
		}
		if err := s.Send(&pb.StreamingOutputCallResponse{Payload: r.Payload}); err != nil {
			return err
		}
	}
}

func (service) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, s pb.TestService_StreamingOutputCallServer) error {
	<-s.Context().Done()
	return nil
}

// CacheableUnaryCall works on, whatever becomes of its caller.
func (s service) CacheableUnaryCall(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	s.running <- struct{}{}
	<-s.running
	return &pb.SimpleResponse{}, nil
}

func startGRPC(t *testing.T, c Config, running chan struct{}) (front, *grpc.ClientConn) {
	server := grpc.NewServer(wagglegrpc.Config{TrustedPeers: loopback}.ServerOptions(waggle.NewGate(waggle.Config{}))...)
	pb.RegisterTestServiceServer(server, service{running: running})
	healthpb.RegisterHealthServer(server, grpchealth.NewServer())
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	f := start(t, c, "http://"+l.Addr().String())
	conn := must(grpc.NewClient("passthrough:///"+f.listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return f, conn
}

func TestGRPC(t *testing.T) {
	var c Config
	c.Rules = writeFile(t, "routes: {/grpc.testing.TestService/: {target: 5m}}")
	f, conn := startGRPC(t, showing(c, "POST "+pb.TestService_FullDuplexCall_FullMethodName), nil)
	client := pb.NewTestServiceClient(conn)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()

	var idle pb.TestService_FullDuplexCallClient
	for range 100 {
		idle = must(client.FullDuplexCall(ctx))
	}
	f.await("idle", func(s waggle.Stats) bool { return s.Admitted == 100 && s.Running == 0 })
	if n := f.samples("POST " + pb.TestService_FullDuplexCall_FullMethodName); n != 0 {
		t.Errorf("idle streams taught %d lengths", n)
	}

	var trailer metadata.MD
	reply := must(client.UnaryCall(ctx, &pb.SimpleRequest{}, grpc.Trailer(&trailer)))
	wantIn(t, fmt.Sprint(reply.Username, trailer["cost"]), "5m0s 1h0m0s[3]")
	if _, err := client.EmptyCall(ctx, &pb.Empty{}); status.Code(err) != codes.Unimplemented {
		t.Errorf("a reply that is all trailers became %v", err)
	}

	for _, word := range []string{"ping", "pong"} {
		must(0, idle.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte(word)}}))
		wantIn(t, string(must(idle.Recv()).Payload.Body), word)
	}
	must(0, idle.Send(&pb.StreamingOutputCallRequest{})) // the server ends it, with our side still open
	if _, err := idle.Recv(); status.Code(err) != codes.Aborted {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestGRPCRefusal(t *testing.T) {
	f, conn := startGRPC(t, Config{Gate: waggle.Config{Limit: 1, MaxWait: time.Millisecond}}, nil)
	f.occupy()
	var trailer metadata.MD
	_, err := pb.NewTestServiceClient(conn).UnaryCall(t.Context(), &pb.SimpleRequest{}, grpc.Trailer(&trailer))
	if status.Code(err) != codes.Unavailable || len(trailer["grpc-retry-pushback-ms"]) != 1 {
		t.Errorf("got %v with the trailer %v", err, trailer)
	}
	must(healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}))
}

func TestSilentSubscriptionsHoldNoSlot(t *testing.T) {
	c := limit(4)
	c.bounds.stream = 400 * time.Millisecond // 100 in turn would outlast the test's patience
	f, conn := startGRPC(t, c, nil)
	client := pb.NewTestServiceClient(conn)
	for range 100 {
		must(client.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{}))
	}
	f.await("admitted", func(s waggle.Stats) bool { return s.Admitted == 100 })
	must(client.UnaryCall(t.Context(), &pb.SimpleRequest{}))
	if s := f.gate.Stats(); s.InProgress < 50 {
		t.Errorf("the call waited for the subscriptions' trial: %+v", s)
	}
	f.awaitFinished(101)
}

func TestGRPCSlotOutlastsTheDeadline(t *testing.T) {
	running := make(chan struct{})
	f, conn := startGRPC(t, limit(1), running)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second) // in which the call must reach its handler
	defer cancel()
	_, err := pb.NewTestServiceClient(conn).CacheableUnaryCall(ctx, &pb.SimpleRequest{})
	<-running
	time.Sleep(20 * time.Millisecond)
	if held := f.gate.Stats().Running; status.Code(err) != codes.DeadlineExceeded || held != 1 {
		t.Errorf("after %v, %d slots stand for the handler that still runs", err, held)
	}
	running <- struct{}{}
}
