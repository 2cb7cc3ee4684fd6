// Package netconn gives a net.Listener and a net.Conn over vader, so that gRPC,
// net/http and anything else written for a byte stream can use shared memory:
//
//	ln, err := netconn.Listen(ep, "orders")
//	conn, err := netconn.Dial(ctx, ep, "orders")
//
// Both ends must use this package. The addresses, the authorisation and the
// fall-back to TCP are those of the endpoint. The stream's messages have a tag
// that vader.AnyTag does not match, though Endpoint.Recv reports the ending of
// these peers like any other's.
package netconn

import (
	"context"
	"net"

	"github.com/vaderipc/vader"
)

const network = "vader"

// An address is a vader address as a net.Addr.
type address string

func (address) Network() string  { return network }
func (a address) String() string { return string(a) }

// Dial connects to a listener made by [Listen]. The result is a [*Conn].
func Dial(ctx context.Context, ep *vader.Endpoint, addr string) (net.Conn, error) {
	peer, err := ep.Dial(ctx, addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return newConn(peer), nil
}

// Listen listens on any address that [vader.Endpoint.Listen] takes. Each
// connection that it accepts is a [*Conn].
func Listen(ep *vader.Endpoint, addr string) (net.Listener, error) {
	ln, err := ep.Listen(addr)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	return listener{ln}, nil
}

type listener struct{ ln *vader.Listener }

func (l listener) Accept() (net.Conn, error) {
	peer, err := l.ln.Accept(context.Background())
	if err != nil {
		return nil, &net.OpError{Op: "accept", Net: network, Addr: l.Addr(), Err: err}
	}
	return newConn(peer), nil
}

func (l listener) Addr() net.Addr { return address(l.ln.Addr()) }
func (l listener) Close() error   { return l.ln.Close() }
