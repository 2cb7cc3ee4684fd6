package bench

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/netconn"
)

// A Remote is a server that runs rank 1 of each contender on its host. Orders
// reach it through an endpoint, and so under that endpoint's secret.
type Remote struct {
	Endpoint *vader.Endpoint
	Addr     string
}

// hostOf returns the host in tcp://host:port.
func hostOf(addr string) (string, error) {
	hostPort, isTCP := strings.CutPrefix(addr, "tcp://")
	host, _, err := net.SplitHostPort(hostPort)
	if !isTCP || err != nil {
		return "", fmt.Errorf("address %q is not of the form tcp://host:port", addr)
	}
	return host, nil
}

func (r *Remote) startWorker(ctx context.Context) (*worker, error) {
	if _, err := hostOf(r.Addr); err != nil {
		return nil, err
	}
	conn, err := netconn.Dial(ctx, r.Endpoint, r.Addr)
	if err != nil {
		return nil, err
	}
	return newWorker(listenerRank, conn, conn, func() error { return nil }), nil
}

// reach gives an address that the server's worker listens on, which may be a
// wildcard, the host by which the server was reached.
func (r *Remote) reach(addr string) (string, error) {
	host, err := hostOf(r.Addr)
	if err != nil {
		return "", err
	}
	hostPort := net.JoinHostPort(host, addr[strings.LastIndex(addr, ":")+1:])
	if strings.HasPrefix(addr, "tcp://") {
		return "tcp://" + hostPort, nil
	}
	return hostPort, nil
}

// Serve is the server, until the context ends. It calls listening with its
// address, and failed with what went wrong for a client.
func (r *Remote) Serve(ctx context.Context, options Options, listening func(addr string), failed func(error)) error {
	host, err := hostOf(r.Addr)
	if err != nil {
		return err
	}
	listener, err := netconn.Listen(r.Endpoint, r.Addr)
	if err != nil {
		return err
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	listening(listener.Addr().String())
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		clients.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if err := obey(ctx, conn, conn, relay{options, host}.serve); err != nil {
				failed(err)
			}
		})
	}
}

// A relay passes a client's orders to a worker process on this host.
type relay struct {
	options Options
	host    string
}

func (r relay) serve(ctx context.Context, order setup, trials <-chan Trial, replies *gob.Encoder) error {
	team := NewTeam(order.Variant, r.options)
	defer team.Close()
	err := r.pass(ctx, team, order, trials, replies)
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, replies.Encode(reply{Err: "on the server: " + err.Error()}))
	}
	return err
}

func (r relay) pass(ctx context.Context, team *Team, order setup, trials <-chan Trial, replies *gob.Encoder) error {
	order.Rank, order.Remote, order.Host = listenerRank, true, r.host
	order.Process = team.processSetup(listenerRank, order.Clients)
	w, err := team.startWorker(ctx, listenerRank)
	if err != nil {
		return err
	}
	ready, err := call(ctx, w, order)
	if err != nil {
		return err
	}
	if err := replies.Encode(ready); err != nil {
		return err
	}
	return eachTrial(ctx, trials, replies, func(trial Trial) (Result, error) {
		answer, err := call(ctx, w, trial)
		return answer.Result, err
	})
}
