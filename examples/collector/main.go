// Collector drains many short-lived clients with one receive loop. It starts
// copies of itself that each dial, send their records and exit at once:
//
//	go run ./examples/collector -clients 200
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"github.com/vaderipc/vader"
)

const recordTag vader.Tag = 1

const recordsEach = 100

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("collector", flag.ExitOnError)
	clients := flags.Int("clients", 50, "number of clients to start")
	to := flags.String("to", "", "be a client of the collector at this address")
	_ = flags.Parse(args) // exits on error

	ep, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	defer ep.Close()
	if *to != "" {
		return report(ep, *to)
	}

	listener, err := ep.Listen("")
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	go func() {
		for { // the endpoint's Recv hears every accepted peer
			if _, err := listener.Accept(ctx); err != nil {
				fail(err)
				return
			}
		}
	}()
	for range *clients {
		child := exec.Command(os.Args[0], "-to", listener.Addr())
		child.Stderr = os.Stderr
		if err := child.Start(); err != nil {
			return err
		}
		go func() {
			if err := child.Wait(); err != nil {
				fail(fmt.Errorf("client: %w", err))
			}
		}()
	}
	return collect(ctx, ep, *clients)
}

// collect receives until that many clients have ended. Each ending is reported
// once, after the client's last record, and the peer then frees itself.
func collect(ctx context.Context, ep *vader.Endpoint, clients int) error {
	records, closed, lost := 0, 0, 0
	for closed+lost < clients {
		record, status, err := ep.RecvBuffer(ctx, vader.AnyTag)
		switch {
		case err == nil:
			records++ // a real collector would store record.Bytes()
			record.Release()
		case status.Peer == nil: // not one peer's ending
			return errors.Join(err, context.Cause(ctx))
		case errors.Is(err, io.EOF):
			closed++
		default:
			lost++
		}
	}
	fmt.Printf("%d records from %d clients, %d of them lost\n", records, clients, lost)
	return nil
}

// report needs no acknowledgement: a send that returned nil is delivered.
func report(ep *vader.Endpoint, addr string) error {
	ctx := context.Background()
	collector, err := ep.Dial(ctx, addr)
	if err != nil {
		return err
	}
	for i := range recordsEach {
		if err := collector.Send(ctx, recordTag, fmt.Appendf(nil, "pid=%d n=%d", os.Getpid(), i)); err != nil {
			return err
		}
	}
	return collector.Close()
}
