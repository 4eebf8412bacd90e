package wagglegrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle/internal/wire"
)

// DialOptions returns the options that make a client send the target of each
// call's context along with it.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(invoke), grpc.WithChainStreamInterceptor(open)}
}

func invoke(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return next(withTarget(ctx), method, request, reply, conn, opts...)
}

func open(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return next(withTarget(ctx), desc, conn, method, opts...)
}

func withTarget(ctx context.Context) context.Context {
	// Metadata copied from a client's call must not gain this service's trust.
	if md, _ := metadata.FromOutgoingContext(ctx); md[wire.TargetKey] != nil {
		delete(md, wire.TargetKey)
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	if target, ok := wire.Target(ctx); ok {
		return metadata.AppendToOutgoingContext(ctx, wire.TargetKey, target)
	}
	return ctx
}
