package handshake

import (
	"crypto/rand"
	"errors"
	"net"
)

// errJoined ends the session of a socket that became a rail of another.
var errJoined = errors.New("the socket joined another connection")

// answer is the listener's side of the conversation.
func (s *session) answer(conn net.Conn, addr string) error {
	s.hold(conn)
	var err error
	if unix, ok := conn.(*net.UnixConn); ok {
		s.result.LocalAddr = addr
		err = s.useUnix(unix)
	} else {
		err = s.answerTCP(conn.(*net.TCPConn))
	}
	if err != nil {
		return err
	}
	hello, err := s.expect(kindHello)
	if err != nil {
		return err
	}
	return s.welcome(hello)
}

func (s *session) welcome(hello *message) error {
	if err := s.meet(hello); err != nil {
		return err
	}
	if err := s.takeSeat(); err != nil {
		return err
	}
	if err := s.offerHooks(); err != nil {
		return err
	}
	s.noteMissedHooks()
	var key token
	if s.stream != nil {
		key = newToken()
		s.joinable.Store(key, s)
		defer s.joinable.Delete(key)
	}
	if !s.commit() {
		return net.ErrClosed
	}
	if err := s.sendAnswer(key); err != nil {
		return err
	}
	confirmation, err := s.expect(kindConfirm)
	if err != nil {
		return err
	}
	if outcome := confirmation.fallback(); outcome.failed() {
		s.note(outcome)
		s.dropSegment()
	}
	if err := s.keepRails(confirmation.Rails); err != nil {
		return err
	}
	return s.checkCarried()
}

func (s *session) sendAnswer(key token) error {
	file, outcome := s.createSegment()
	s.note(outcome)
	if err := s.checkCarried(); err != nil {
		return err
	}
	answer := s.introduce(outcome.in(kindAnswer))
	answer.Token, answer.file = key, file
	if file == nil {
		return s.send(answer)
	}
	defer file.Close()
	err := s.send(answer)
	if !outOfDescriptors(err) {
		return err
	}
	// The kernel limits the descriptors in flight as well, and sent nothing.
	s.dropSegment()
	outcome = fallBack(noSegment, "shm: the listener cannot pass the segment: %v", err)
	s.note(outcome)
	return s.send(s.introduce(outcome.in(kindAnswer)))
}

func newToken() (t token) {
	_, _ = rand.Read(t[:]) // never fails
	return t
}
