package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle"
)

// A worker counts its unary calls, and how many of them run at once.
type worker struct {
	service
	work                 func(context.Context)
	calls, running, most atomic.Int32
}

func (w *worker) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	w.calls.Add(1)
	for n, most := w.running.Add(1), w.most.Load(); n > most && !w.most.CompareAndSwap(most, n); {
		most = w.most.Load()
	}
	defer w.running.Add(-1)
	w.work(ctx)
	return &pb.SimpleResponse{Payload: r.Payload, Username: strings.Join(metadata.ValueFromIncomingContext(ctx, "user_id"), "")}, nil
}

func startWorker(t *testing.T, c Config, work func(context.Context), options ...grpc.ServerOption) (front, *worker, pb.TestServiceClient) {
	w, server := &worker{work: work}, grpc.NewServer(options...)
	pb.RegisterTestServiceServer(server, w)
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	f := start(t, c, l.Addr().String())
	conn := must(grpc.NewClient("passthrough:///"+f.listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return f, w, pb.NewTestServiceClient(conn)
}

func sleeps(d time.Duration) func(context.Context) { return func(context.Context) { time.Sleep(d) } }

// callTogether has each of callers make some unary calls, which must come back whole.
func callTogether(ctx context.Context, t *testing.T, client pb.TestServiceClient, callers, each, size int) {
	body := []byte(numbered(size))
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for range each {
				if r, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: body}}); err != nil || !bytes.Equal(r.Payload.Body, body) {
					t.Errorf("a call failed: %v", err)
					return
				}
			}
		})
	}
	group.Wait()
}

// patient returns settings under which a busy machine makes no call look like a stream.
func patient(n int) Config {
	c := limit(n)
	c.bounds.stream = patience
	return c
}

func TestGRPCCallsStayUnderTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		size int
		work func(context.Context)
	}{
		"large requests": {100_000, sleeps(20 * time.Millisecond)},
		"early headers": {1, func(ctx context.Context) {
			_ = grpc.SendHeader(ctx, nil)
			time.Sleep(20 * time.Millisecond)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			_, w, client := startWorker(t, patient(2), c.work)
			callTogether(t.Context(), t, client, 40, 1, c.size)
			if most := w.most.Load(); most > 2 {
				t.Errorf("%d calls ran at once", most)
			}
		})
	}
}

func TestGRPCClientThatPausesStaysUnderTheLimit(t *testing.T) {
	const message = "\x00\x00\x00\x00\x02\x20\x01"
	for _, before := range []int{0, 3, len(message)} {
		t.Run(fmt.Sprint("after ", before, " bytes"), func(t *testing.T) {
			f, w, _ := startWorker(t, patient(1), sleeps(20*time.Millisecond))
			protocols := new(http.Protocols)
			protocols.SetUnencryptedHTTP2(true)
			f.client.Transport.(*http.Transport).Protocols = protocols
			var callers sync.WaitGroup
			for range 6 {
				body, send := io.Pipe()
				callers.Go(func() {
					defer send.Close()
					fmt.Fprint(send, message[:before])
					time.Sleep(20 * grace)
					fmt.Fprint(send, message[before:])
				})
				callers.Go(func() {
					f.do("POST", pb.TestService_UnaryCall_FullMethodName, body, "Content-Type", "application/grpc")
				})
			}
			callers.Wait()
			if w.most.Load() != 1 || w.calls.Load() != 6 {
				t.Errorf("%d of %d calls ran at once", w.most.Load(), w.calls.Load())
			}
		})
	}
}

func TestSlowUnaryMethodStaysUnderTheLimitFromAColdStart(t *testing.T) {
	c := limit(2)
	c.bounds.stream = 150 * time.Millisecond
	_, w, client := startWorker(t, c, sleeps(3*c.bounds.stream))
	callTogether(t.Context(), t, client, 6, 1, 1)
	if most := w.most.Load(); most > 2 {
		t.Errorf("%d calls ran at once", most)
	}
}

func TestGRPCCallsThatAreTurnedAwayAreSentAgain(t *testing.T) {
	for name, option := range map[string]grpc.ServerOption{
		"connection age": grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 10 * time.Millisecond}),
		"stream limit":   grpc.MaxConcurrentStreams(2),
	} {
		t.Run(name, func(t *testing.T) {
			const callers, each = 32, 20
			_, w, client := startWorker(t, Config{}, sleeps(time.Millisecond), option)
			callTogether(t.Context(), t, client, callers, each, 1000)
			if n := w.calls.Load(); n != callers*each {
				t.Errorf("%d calls ran %d times", callers*each, n)
			}
		})
	}
}

func TestGRPCStreamThatIsTurnedAwayIsSentAgain(t *testing.T) {
	_, _, client := startWorker(t, Config{}, nil, grpc.MaxConcurrentStreams(1))
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			stream := must(client.FullDuplexCall(t.Context()))
			for _, word := range []string{"ping", "pong"} {
				_ = stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte(word)}})
				if r, err := stream.Recv(); string(r.GetPayload().GetBody()) != word {
					t.Errorf("got %v, %v", r, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestGRPCCallBesideManySubscriptions(t *testing.T) {
	c := limit(4)
	c.bounds.stream = 50 * time.Millisecond
	_, _, client := startWorker(t, c, sleeps(0))
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(patience, cancel).Stop()
	for range 300 {
		if _, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{}); err != nil {
			t.Fatal(err)
		}
	}
	callTogether(ctx, t, client, 1, 1, 1)
}

func TestBlockedGRPCStreamStopsNoOtherCall(t *testing.T) {
	block := grpc.StreamInterceptor(func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
		<-s.Context().Done()
		return nil
	})
	f, _, client := startWorker(t, Config{}, sleeps(0), block, grpc.StaticStreamWindowSize(1<<16))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var sent atomic.Int64
	go func() {
		stream, part := must(client.FullDuplexCall(ctx)), &pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: make([]byte, 1<<10)}}
		for stream.Send(part) == nil {
			sent.Add(1 << 10)
		}
	}()
	f.await("blocked", func(waggle.Stats) bool {
		before := sent.Load()
		time.Sleep(50 * time.Millisecond)
		return before > 1<<20 && sent.Load() == before
	})
	callTogether(ctx, t, client, 1, 1, 100_000)
}

func TestGRPCMetadataKeepsItsUnderscores(t *testing.T) {
	_, _, client := startWorker(t, Config{}, sleeps(0))
	wantIn(t, must(client.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "user_id", "ann"), &pb.SimpleRequest{})).Username, "ann")
}
