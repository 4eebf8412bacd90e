package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglegrpc"
)

type echo struct {
	pb.UnimplementedTestServiceServer
}

func (echo) UnaryCall(_ context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: r.Payload}, nil
}

// measureGRPC times an echo with and without the gate, in short turns. Its figure
// is the median ratio of neighbouring turns, which noise moves least.
func measureGRPC(ctx context.Context) error {
	var clients []pb.TestServiceClient
	gated := wagglegrpc.ServerOptions(waggle.NewGate(waggle.Config{}))
	if *control {
		gated = nil
	}
	for _, options := range [][]grpc.ServerOption{nil, gated} {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		server := grpc.NewServer(options...)
		pb.RegisterTestServiceServer(server, echo{})
		go func() { _ = server.Serve(l) }() // a fault shows in the calls
		defer server.Stop()
		conn, err := grpc.NewClient("passthrough:///"+l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer conn.Close()
		clients = append(clients, pb.NewTestServiceClient(conn))
	}

	var rows []table.Row
	for _, c := range cases {
		request := &pb.SimpleRequest{Payload: &pb.Payload{Body: make([]byte, c.size)}}
		var micros [2][]float64
		for pair, start := 0, time.Now(); time.Since(start) < time.Duration(*rounds)*time.Second; pair++ {
			for _, i := range []int{pair % 2, 1 - pair%2} {
				each, err := call(ctx, clients[i], request, c.clients)
				if err != nil {
					return err
				}
				micros[i] = append(micros[i], each)
			}
		}
		mid, low, high := compare(micros[1], micros[0])
		rows = append(rows, table.Row{
			c.name, fmt.Sprintf("%.1f", median(micros[0])), fmt.Sprintf("%.1f", median(micros[1])),
			fmt.Sprintf("%+.1f%%", 100*(mid-1)), fmt.Sprintf("%+.1f%% to %+.1f%%", 100*(low-1), 100*(high-1)), len(micros[0]),
		})
	}
	printTable(table.Row{"µs a call", "Bare", "Gated", "Cost", "95% confidence", "Pairs of turns"}, rows)
	return nil
}

// call makes one turn's calls, and returns the microseconds for each.
func call(ctx context.Context, client pb.TestServiceClient, request *pb.SimpleRequest, callers int) (float64, error) {
	const calls = 256
	var group errgroup.Group
	start := time.Now()
	for range callers {
		group.Go(func() (err error) {
			for n := 0; n < calls/callers && err == nil; n++ {
				_, err = client.UnaryCall(ctx, request)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(time.Since(start).Microseconds()) / calls, err
}
