package wagglegrpc_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglegrpc"
)

func TestAMethodIsSplitByWhatExplainsItsLengths(t *testing.T) {
	for key, makeLong := range map[string]func(context.Context, *pb.SimpleRequest) context.Context{
		"(size)": func(ctx context.Context, r *pb.SimpleRequest) context.Context {
			r.Payload = &pb.Payload{Body: make([]byte, 5000)}
			return ctx
		},
		"(session)": func(ctx context.Context, _ *pb.SimpleRequest) context.Context {
			return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer hunter2")
		},
		"own": func(ctx context.Context, _ *pb.SimpleRequest) context.Context {
			return metadata.AppendToOutgoingContext(ctx, "features", "own=yes")
		},
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			gate := waggle.NewGate(waggle.Config{})
			options := wagglegrpc.Config{Classify: func(ctx context.Context, _ string) waggle.Work {
				return waggle.Work{Features: strings.Join(metadata.ValueFromIncomingContext(ctx, "features"), "&")}
			}}.ServerOptions(gate)
			c := serve(t, append(options, grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				if metadata.ValueFromIncomingContext(ctx, "long") != nil {
					time.Sleep(3 * time.Millisecond)
				}
				return next(ctx, r)
			})))
			random := rand.New(rand.NewPCG(1, 1))
			for range 2000 {
				ctx, request := t.Context(), &pb.SimpleRequest{}
				if random.IntN(2) == 0 {
					ctx = makeLong(metadata.AppendToOutgoingContext(ctx, "long", "1"), request)
				}
				if must(c.UnaryCall(ctx, request)); slices.Equal(gate.Stats().Classes[0].SplitBy, []string{key}) {
					return
				}
			}
			t.Errorf("it is split by %q", gate.Stats().Classes[0].SplitBy)
		})
	}
}
