// Grpc runs a gRPC service over shared memory. It serves, and starts a copy of
// itself as the client:
//
//	go run -C examples/net ./grpc
//
// Besides opening the endpoint, each end differs from TCP in one marked line.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/examples/net/echo"
	"github.com/vaderipc/vader/netconn"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ep, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	defer ep.Close()
	if len(args) > 0 {
		return runClient(context.Background(), ep, args[0])
	}

	listener, err := netconn.Listen(ep, "") // in place of net.Listen; "" picks a unique name
	if err != nil {
		return err
	}
	server := echo.NewServer()
	defer server.GracefulStop()
	go func() { _ = server.Serve(listener) }() // until the stop

	child := exec.Command(os.Args[0], listener.Addr().String())
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	return child.Run()
}

func runClient(ctx context.Context, ep *vader.Endpoint, addr string) error {
	// "passthrough" keeps the address from DNS. vader has checked who the server is.
	conn, err := grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return netconn.Dial(ctx, ep, addr) // in place of the default dialer
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewBenchmarkServiceClient(conn)

	reply, err := client.UnaryCall(ctx, echo.Request([]byte("hello")))
	if err != nil {
		return err
	}
	fmt.Printf("unary: %s\n", reply.GetPayload().GetBody())

	stream, err := client.StreamingCall(ctx)
	if err != nil {
		return err
	}
	for _, size := range []int{8, 1 << 20} {
		if err := stream.Send(echo.Request(make([]byte, size))); err != nil {
			return err
		}
		if reply, err = stream.Recv(); err != nil {
			return err
		}
		fmt.Printf("streaming: %d bytes\n", len(reply.GetPayload().GetBody()))
	}
	return stream.CloseSend()
}
