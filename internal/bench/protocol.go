package bench

import (
	"errors"
	"net"
)

// A Protocol is something that runs over a net.Conn, such as gRPC or HTTP.
type Protocol[Client any] struct {
	// Serve starts to serve the listener on rank 1.
	Serve func(s *Side, listener net.Listener)
	// Connect makes rank 0's client, whose connections come from dial.
	Connect func(s *Side, dial func() (net.Conn, error)) (Client, error)

	started bool // a process is one side
	client  Client
}

// Prepare returns a [Workload.Prepare] that times the client's calls. The server
// and the client last from the first trial until the contender closes.
func (p *Protocol[Client]) Prepare(calls func(s *Side, client Client, size int) Loop) func(*Side, int) (Loop, error) {
	return func(s *Side, size int) (Loop, error) {
		if err := p.start(s); err != nil {
			return nil, err
		}
		if s.Rank == listenerRank {
			return s.alone(nil), nil
		}
		return s.alone(calls(s, p.client, size)), nil
	}
}

func (p *Protocol[Client]) start(s *Side) (err error) {
	network, ok := s.network.(*connNetwork)
	switch {
	case !ok:
		return errors.New("the contender has no net.Conn")
	case p.started:
	case s.Rank == listenerRank:
		p.Serve(s, network.listener)
	default:
		p.client, err = p.Connect(s, func() (net.Conn, error) { return network.newConn(s.setup.Addr) })
	}
	p.started = true
	return err
}
