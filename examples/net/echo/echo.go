// Package echo is an ordinary gRPC service that knows nothing of vader. It
// uses messages that come with gRPC, so nothing has to be generated.
package echo

import (
	"context"
	"io"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
)

// NewServer returns a server that answers each request with its payload.
func NewServer() *grpc.Server {
	server := grpc.NewServer()
	pb.RegisterBenchmarkServiceServer(server, service{})
	return server
}

// Request returns a request with the payload.
func Request(payload []byte) *pb.SimpleRequest {
	return &pb.SimpleRequest{Payload: &pb.Payload{Body: payload}}
}

type service struct {
	pb.UnimplementedBenchmarkServiceServer
}

func (service) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: request.Payload}, nil
}

func (service) StreamingCall(stream pb.BenchmarkService_StreamingCallServer) error {
	for {
		request, err := stream.Recv()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if err := stream.Send(&pb.SimpleResponse{Payload: request.Payload}); err != nil {
			return err
		}
	}
}
