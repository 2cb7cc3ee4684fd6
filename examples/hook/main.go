// Hook is a complete transport hook, written with public packages alone. It
// compresses a connection's frames. The program sends one message through it:
//
//	go run ./examples/hook
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/transport"
)

// deflate is the hook. It has no state, since its links use the socket itself.
type deflate struct{}

func (deflate) Name() string { return "deflate" }
func (deflate) Probe() error { return nil }

// Accepts wants to be named, because compression shows through encryption.
func (deflate) Accepts(route transport.Route) error {
	if !route.Named {
		return errors.New("it is not named in Transports")
	}
	return nil
}

func (deflate) Prepare(context.Context, transport.Route) (transport.Attempt, error) {
	return attempt{}, nil
}

// An attempt has nowhere to connect to, so its address is only a version.
type attempt struct{}

const version = "1"

func (attempt) Address() []byte { return []byte(version) }
func (attempt) Abort()          {}

func (attempt) Connect(_ context.Context, address []byte) (transport.Carrier, error) {
	if string(address) != version {
		return nil, fmt.Errorf("the peer has version %q, not %q", address, version)
	}
	return newLink(), nil
}

func run(ctx context.Context) error {
	ep, err := vader.Open(vader.Config{Hooks: []transport.Hook{deflate{}}, Transports: "deflate"})
	if err != nil {
		return err
	}
	defer ep.Close()
	listener, err := ep.Listen("")
	if err != nil {
		return err
	}
	client, err := ep.Dial(ctx, listener.Addr())
	if err != nil {
		return err
	}
	if err := client.Send(ctx, 0, []byte(strings.Repeat("hello ", 1000))); err != nil {
		return err
	}
	server, err := listener.Accept(ctx)
	if err != nil {
		return err
	}
	status, err := server.Recv(ctx, 0, make([]byte, 8192))
	if err != nil {
		return err
	}
	fmt.Printf("%d bytes over %s\n", status.Len, server.Info().Transport)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
