package handshake

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/vaderipc/vader/internal/socklink"
)

// dialTCP connects to all of a peer's addresses at once. The first that works
// carries the conversation, and the others wait to become rails.
func (s *session) dialTCP(addr Address) error {
	security, err := s.security()
	if err != nil {
		return err
	}
	streams, errs := s.connectAll(security, addr.hosts)
	var working []*socklink.Stream
	for i, stream := range streams {
		if stream != nil {
			working = append(working, stream)
		} else {
			s.note(fallBack(railFailed, "tcp: %s is left out: %v", addr.hosts[i], errs[i]))
		}
	}
	if len(working) == 0 {
		return errors.Join(errs...)
	}
	copy(s.rails[1:], working[1:])
	s.useTCP(working[0])
	return s.locate()
}

// connectAll gives the slower addresses a fifth of the timeout once one works.
func (s *session) connectAll(security *security, hosts []string) ([]*socklink.Stream, []error) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	streams, errs := make([]*socklink.Stream, len(hosts)), make([]error, len(hosts))
	done := make(chan int)
	for i, host := range hosts {
		go func() {
			streams[i], errs[i] = s.connectTCP(ctx, security, host)
			done <- i
		}()
	}
	var grace <-chan time.Time
	for left := len(hosts); left > 0; {
		select {
		case i := <-done:
			if left--; errs[i] == nil && grace == nil {
				grace = time.After(s.Timeout / 5)
			}
		case <-grace:
			cancel(errors.New("it does not answer"))
		}
	}
	return streams, errs
}

func (s *session) connectTCP(ctx context.Context, security *security, host string) (*socklink.Stream, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, dialError(ctx, err)
	}
	s.hold(conn)
	if err := socklink.KeepAlive(conn.(*net.TCPConn), s.PeerTimeout); err != nil {
		return nil, err
	}
	stream := socklink.NewStream(conn)
	if err := security.secureDialer(ctx, stream, host); err != nil {
		return nil, err
	}
	return stream, nil
}

func (s *session) useTCP(stream *socklink.Stream) {
	s.conn, s.stream = stream, stream
	s.result.LocalAddr = tcpScheme + stream.LocalAddr().String()
	s.result.RemoteAddr = tcpScheme + stream.RemoteAddr().String()
}

func (s *session) answerTCP(conn *net.TCPConn) error {
	security, err := s.security()
	if err != nil {
		return err
	}
	if err := socklink.KeepAlive(conn, s.PeerTimeout); err != nil {
		return err
	}
	stream := socklink.NewStream(conn)
	if err := security.secureListener(stream); err != nil {
		return err
	}
	s.useTCP(stream)
	first, err := s.expect(kindLocate, kindJoin)
	if err != nil {
		return err
	}
	if first.Kind == kindJoin {
		return s.beJoined(first)
	}
	return s.beLocated(first)
}

// joinRails adds the dialer's further sockets to the connection, and returns a
// bit for each that the listener took.
func (s *session) joinRails(key token) (joined uint8) {
	for i, rail := range s.rails {
		if rail == nil {
			continue
		}
		join := newMessage(kindJoin)
		join.Token, join.Index = key, uint8(i)
		err := writeMessage(rail, join)
		if err == nil {
			_, err = expect(rail, kindJoined)
		}
		if err != nil {
			s.note(fallBack(railFailed, "tcp: %s is left out: %v", rail.RemoteAddr(), err))
			s.rails[i] = nil
			continue
		}
		joined |= 1 << i
	}
	return joined
}

// beJoined hands this session's socket to the session that the dialer names.
func (s *session) beJoined(join *message) error {
	found, ok := s.joinable.Load(join.Token)
	if !ok || join.Index == 0 || join.Index >= socklink.MaxRails {
		return refuse(malformed, "the address belongs to another endpoint than the first one")
	}
	owner, rail := found.(*session), s.stream
	s.release(rail.Socket())
	s.conn = nil
	if !owner.hold(rail.Socket()) {
		return net.ErrClosed
	}
	// The owner's lock keeps it from making its link until this write is over.
	owner.railMu.Lock()
	defer owner.railMu.Unlock()
	if owner.railsFinal {
		return net.ErrClosed
	}
	owner.rails[join.Index] = rail
	if err := writeMessage(rail, newMessage(kindJoined)); err != nil {
		return err
	}
	return errJoined
}

// keepRails keeps the rails that the dialer confirms, and takes no more.
func (s *session) keepRails(confirmed uint8) error {
	s.railMu.Lock()
	defer s.railMu.Unlock()
	s.railsFinal = true
	for i := range s.rails {
		if confirmed>>i&1 == 0 {
			s.rails[i] = nil
		} else if s.rails[i] == nil {
			return refuse(malformed, "the dialer confirms a socket that did not join")
		}
	}
	return nil
}

// takeRails hands the further sockets to a link.
func (s *session) takeRails() (rails []*socklink.Stream) {
	for _, rail := range s.rails {
		if rail != nil && s.stream != nil {
			rails = append(rails, rail)
			s.release(rail.Socket())
		}
	}
	return rails
}

// dialError names the cause of a failure to connect.
func dialError(ctx context.Context, err error) error {
	switch {
	case nobodyListens(err):
		return fmt.Errorf("%w (%w)", ErrNoListener, err)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}
