package handshake

import (
	"context"
	"io"
	"net"
)

// Dial connects to a listener and shakes hands with it.
func (h *Host) Dial(ctx context.Context, addr Address) (*Result, error) {
	s, cancel := h.newSession(ctx, true)
	defer cancel()
	return s.conclude(s.dial(addr))
}

func (s *session) dial(addr Address) error {
	connect := s.dialUnix
	if len(addr.hosts) > 0 {
		connect = s.dialTCP
	}
	if err := connect(addr); err != nil {
		return err
	}
	if err := s.takeSeat(); err != nil {
		return err
	}
	if err := s.send(s.introduce(newMessage(kindHello))); err != nil {
		return err
	}
	var came fileReader
	defer came.close()
	answer, err := s.awaitAnswer(&came)
	if err != nil {
		return err
	}
	return s.confirm(answer, &came)
}

func (s *session) dialUnix(addr Address) error {
	conn, err := connectUnix(s.ctx, addr.socket)
	if err != nil {
		return err
	}
	s.hold(conn)
	s.result.RemoteAddr = addr.text
	return s.useUnix(conn)
}

// useUnix makes conn the place of the conversation, if its peer is welcome.
func (s *session) useUnix(conn *net.UnixConn) error {
	credentials, err := s.authorize(conn)
	s.settle(&localPeer{conn, credentials})
	return err
}

// awaitAnswer tries the hooks that the listener offers until its answer comes.
func (s *session) awaitAnswer(came *fileReader) (*message, error) {
	var from io.Reader = s.conn
	if unix, ok := s.conn.(*net.UnixConn); ok {
		came.conn, from = unix, came
	}
	for {
		m, err := expect(from, kindOffer, kindAnswer)
		if err != nil || m.Kind == kindAnswer {
			return m, err
		}
		if err := s.takeOffer(m); err != nil {
			return nil, err
		}
	}
}

func (s *session) confirm(answer *message, came *fileReader) error {
	if err := s.meet(answer); err != nil {
		return err
	}
	s.noteMissedHooks()
	outcome := s.mapSegment(answer, came)
	s.note(outcome)
	if err := s.checkCarried(); err != nil {
		return err
	}
	confirmation := outcome.in(kindConfirm)
	if s.stream != nil && s.carrier.Carrier == nil {
		confirmation.Rails = s.joinRails(answer.Token)
	}
	return s.send(confirmation)
}
