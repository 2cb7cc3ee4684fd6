// Reqreply shows request and reply, with concurrent calls and timeouts. It
// serves, and starts a copy of itself as the client:
//
//	go run ./examples/reqreply
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/vaderipc/vader"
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
		return runClient(ep, args[0])
	}

	listener, err := ep.Listen("") // a unique name; a real server would choose one
	if err != nil {
		return err
	}
	go func() {
		for {
			peer, err := listener.Accept(context.Background())
			if err != nil {
				return
			}
			go serve(peer)
		}
	}()
	child := exec.Command(os.Args[0], listener.Addr())
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	return child.Run()
}

// serve answers each request in capitals, under the request's tag.
func serve(peer *vader.Peer) {
	ctx := context.Background()
	for {
		request, status, err := peer.RecvBuffer(ctx, vader.AnyTag)
		if err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
				log.Print(err)
			}
			return
		}
		text := string(request.Bytes())
		request.Release()
		go func() {
			if text == "slow" {
				time.Sleep(time.Minute)
			}
			// A send fails only if the client has gone, which the loop reports.
			_ = peer.Send(ctx, status.Tag, []byte(strings.ToUpper(text)))
		}()
	}
}

func runClient(ep *vader.Endpoint, addr string) error {
	server, err := ep.Dial(context.Background(), addr)
	if err != nil {
		return err
	}
	c := newClient(server)
	var calls sync.WaitGroup
	for request, timeout := range map[string]time.Duration{
		"hello": 30 * time.Second,
		"world": 30 * time.Second,
		"slow":  50 * time.Millisecond,
	} {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), timeout)
			defer cancel()
			if reply, err := c.call(ctx, []byte(request)); err != nil {
				fmt.Printf("%s: %v\n", request, err)
			} else {
				fmt.Printf("%s: %s\n", request, reply)
			}
		})
	}
	calls.Wait()
	return server.Close()
}
