package wagglegrpc_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglegrpc"
)

func running(n int) func(waggle.Stats) bool {
	return func(s waggle.Stats) bool { return s.Running == n }
}

func TestConcurrentCallsFreeTheSlotUntilTheLastReturns(t *testing.T) {
	arrived, answer := make(chan struct{}), make(chan struct{})
	c := serve(t, []grpc.ServerOption{grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		arrived <- struct{}{}
		<-answer
		return next(ctx, r)
	})}, wagglegrpc.OutsideDialOptions()...)
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	permit := must(gate.Enter(t.Context()))
	defer permit.Leave()
	results := make(chan error)
	for range 3 {
		go func() {
			_, err := c.UnaryCall(permit.Context(), &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(codes.NotFound)}})
			results <- err
		}()
		<-arrived
	}
	for _, want := range []int{0, 0, 1} {
		answer <- struct{}{}
		if wantCode(t, <-results, codes.NotFound); gate.Stats().Running != want {
			t.Errorf("%d slots are held, want %d", gate.Stats().Running, want)
		}
	}
}

func TestAStreamFreesTheSlotWhileItBlocks(t *testing.T) {
	c := serve(t, nil, wagglegrpc.OutsideDialOptions()...)
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	permit := must(gate.Enter(t.Context()))
	defer permit.Leave()
	ctx, cancel := context.WithCancel(permit.Context())
	defer cancel()
	stream := must(c.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{ResponseParameters: []*pb.ResponseParameters{{Size: 3}}}))
	if got := must(stream.Recv()); len(got.Payload.Body) != 3 {
		t.Errorf("got %v", got)
	}
	await(t, gate, running(1))
	result := make(chan error)
	go func() {
		_, err := stream.Recv()
		result <- err
	}()
	await(t, gate, running(0))
	cancel()
	if wantCode(t, <-result, codes.Canceled); gate.Stats().Running != 1 {
		t.Error("the handler went on with no slot")
	}
}

func TestAStreamEndsIfItsSlotNeverComesBack(t *testing.T) {
	c := serve(t, nil, wagglegrpc.OutsideDialOptions()...)
	gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: 50 * time.Millisecond})
	permit := must(gate.Enter(t.Context()))
	defer permit.Leave()
	stream := must(c.FullDuplexCall(permit.Context()))
	must(stream.Recv())
	result := make(chan error)
	go func() {
		_, err := stream.Recv()
		result <- err
	}()
	await(t, gate, running(0))
	defer must(gate.Enter(waggle.With(t.Context(), waggle.Work{Within: -time.Hour}))).Leave()
	_ = stream.CloseSend() // so that the server ends the stream
	if err := <-result; !errors.Is(err, waggle.ErrInterrupted) {
		t.Errorf("got %v", err)
	}
}

// A context that is never cancelled stays in its parent, which in a worker lasts for good.
func TestAStreamThatHasEndedReleasesItsContext(t *testing.T) {
	var opened context.Context
	c := serve(t, nil, append(wagglegrpc.OutsideDialOptions(), grpc.WithDefaultCallOptions(grpc.MaxCallSendMsgSize(100)), grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			opened = ctx //nolint:fatcontext // it is only looked at
			return next(ctx, desc, conn, method, opts...)
		}))...)
	permit := must(waggle.NewGate(waggle.Config{}).Enter(t.Context()))
	defer permit.Leave()
	ofSize := func(n int) *pb.StreamingInputCallRequest {
		return &pb.StreamingInputCallRequest{Payload: &pb.Payload{Body: make([]byte, n)}}
	}

	stream := must(c.StreamingInputCall(permit.Context()))
	wantCode(t, stream.Send(ofSize(3)), codes.OK)
	if got := must(stream.CloseAndRecv()); got.AggregatedPayloadSize != 3 || opened.Err() == nil {
		t.Errorf("after the reply %v, the context's error is %v", got, opened.Err())
	}

	stream = must(c.StreamingInputCall(permit.Context()))
	if wantCode(t, stream.Send(ofSize(200)), codes.ResourceExhausted); opened.Err() == nil {
		t.Error("the context outlasts a failed send")
	}
}
