package main

import (
	"bytes"
	"context"
	"errors"
	"net"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/vaderipc/vader/examples/net/echo"
	"github.com/vaderipc/vader/internal/bench"
)

var sizes = []int{8, 4 << 10, 1 << 20}

var workloads = []bench.Workload{
	{Name: "unary", Help: "a unary gRPC call, echoed",
		Needs: bench.AnyChannel, Sizes: sizes, Prepare: overGRPC.Prepare(unary)},
	{Name: "streaming", Help: "a message on a gRPC stream and its echo, one at a time",
		Needs: bench.AnyChannel, Sizes: sizes, Prepare: overGRPC.Prepare(streaming)},
	{Name: "pipelined", Help: "a message on a gRPC stream and its echo, without waiting between",
		Needs: bench.AnyChannel, Sizes: sizes, Prepare: overGRPC.Prepare(pipelined)},
}

func init() { bench.Workloads = append(bench.Workloads, workloads...) }

var overGRPC = bench.Protocol[pb.BenchmarkServiceClient]{
	Serve: func(s *bench.Side, listener net.Listener) {
		server := echo.NewServer()
		s.OnClose(func() error { server.Stop(); return nil })
		go func() { _ = server.Serve(listener) }() // a failure shows in the client's calls
	},
	Connect: func(s *bench.Side, dial func() (net.Conn, error)) (pb.BenchmarkServiceClient, error) {
		conn, err := grpc.NewClient("passthrough:///bench",
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return dial() }))
		if err != nil {
			return nil, err
		}
		s.OnClose(conn.Close)
		return pb.NewBenchmarkServiceClient(conn), nil
	},
}

// An exchange is a request that is sent again and again.
type exchange struct{ request *pb.SimpleRequest }

func (e exchange) check(reply *pb.SimpleResponse, err error) error {
	if err == nil && !bytes.Equal(reply.GetPayload().GetBody(), e.request.Payload.Body) {
		return errors.New("the reply differs from the request")
	}
	return err
}

func repeat(n int, step func() error) error {
	for range n {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func unary(s *bench.Side, client pb.BenchmarkServiceClient, size int) bench.Loop {
	e := exchange{echo.Request(s.Out(size))}
	return func(n int) error {
		return repeat(n, func() error { return e.check(client.UnaryCall(s.Ctx, e.request)) })
	}
}

var streaming = onStream(func(n int, send, receive func() error) error {
	return repeat(n, func() error {
		if err := send(); err != nil {
			return err
		}
		return receive()
	})
})

var pipelined = onStream(func(n int, send, receive func() error) error {
	var both errgroup.Group
	both.Go(func() error { return repeat(n, send) })
	both.Go(func() error { return repeat(n, receive) })
	return both.Wait()
})

// onStream opens a stream for each run of the loop.
func onStream(loop func(n int, send, receive func() error) error) func(*bench.Side, pb.BenchmarkServiceClient, int) bench.Loop {
	return func(s *bench.Side, client pb.BenchmarkServiceClient, size int) bench.Loop {
		e := exchange{echo.Request(s.Out(size))}
		return func(n int) error {
			ctx, cancel := context.WithCancel(s.Ctx)
			defer cancel()
			stream, err := client.StreamingCall(ctx)
			if err != nil {
				return err
			}
			return loop(n, func() error { return stream.Send(e.request) }, func() error { return e.check(stream.Recv()) })
		}
	}
}
