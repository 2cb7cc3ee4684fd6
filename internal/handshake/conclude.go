package handshake

import (
	"context"
	"errors"
	"net"

	"github.com/vaderipc/vader/internal/shmlink"
	"github.com/vaderipc/vader/internal/socklink"
)

// conclude ends a conversation that gave err: it makes the link, or tells the
// peer why not and frees all that the session took.
func (s *session) conclude(err error) (*Result, error) {
	if r, ok := errors.AsType[*refusal](err); ok && !r.byPeer && s.conn != nil {
		_ = writeMessage(s.conn, r.message()) // a courtesy
	}
	defer s.closeSockets()
	if !s.disarm() {
		err = context.Cause(s.ctx)
	}
	if err == nil {
		err = s.makeLink()
	}
	if err == nil {
		return &s.result, nil
	}
	s.dropSegment()
	s.carrier.drop()
	if s.seated {
		s.Vacate()
	}
	return nil, explain(err)
}

// explain turns the errors of a socket into refusals.
func explain(err error) error {
	if _, ok := errors.AsType[*refusal](err); ok {
		return err
	}
	switch {
	case peerGone(err):
		// Not wrapped: to callers, io.EOF is an established peer's close.
		return refuse(hungUp, "the other end hung up during the handshake: %s", err.Error())
	case isAlert(err):
		return tlsError(err)
	case outOfDescriptors(err):
		return refuse(noDescriptors, "the descriptor limit is reached: %w", err)
	}
	return err
}

func (s *session) makeLink() error {
	r := &s.result
	unix, _ := s.conn.(*net.UnixConn)
	stream := s.stream
	if stream == nil {
		stream = socklink.NewStream(unix)
	}
	switch {
	case s.carrier.Carrier != nil:
		s.carrier.Start(stream)
		r.Link, r.Transport = s.carrier.Carrier, s.carrier.name
	case s.segment != nil:
		link, err := shmlink.New(unix, s.segment, shmlink.Options{
			Local: s.own.Geometry, Remote: s.peer.Geometry, Dialer: s.dialer, Budget: s.Budget,
		})
		if err != nil {
			return err
		}
		r.Link, r.Transport = link, SharedMemory
	default:
		streams := append([]*socklink.Stream{stream}, s.takeRails()...)
		r.Link, r.Transport = socklink.New(streams, s.PeerTimeout), s.socketName()
		r.Encrypted, r.Sockets = stream.Encrypted(), len(streams)
	}
	s.release(stream.Socket())
	return nil
}
