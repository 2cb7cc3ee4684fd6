package handshake

import (
	"cmp"
	"crypto/subtle"
	"encoding/hex"
	"net"
	"runtime"
	"time"
)

// Two ends of a TCP connection find out whether they share a host by trying it.
// The dialer listens on an abstract Unix socket named after half of a random
// token, and the listener calls there with the other half. Both then go on over
// that socket as if it had been dialled by name, under the same authorisation.

func (t *token) rendezvous() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@vader/rendezvous/" + hex.EncodeToString(t[:len(t)/2])}
}

func (t *token) proof() []byte { return t[len(t)/2:] }

// canShare says why this end will not move to shared memory, if it will not.
func (s *session) canShare() Fallback {
	switch {
	case !s.Transports.Allows(SharedMemory):
		return forbiddenBy(s.role())
	case runtime.GOOS != "linux":
		return fallBack(noSegment, "shm: the %s does not run Linux", s.role())
	}
	return Fallback{}
}

// locate is the dialer's side.
func (s *session) locate() error {
	key, outcome := newToken(), s.canShare()
	var rendezvous *net.UnixListener
	if !outcome.failed() {
		var err error
		if rendezvous, err = net.ListenUnix("unix", key.rendezvous()); err != nil {
			outcome = fallBack(noSegment, "shm: the dialer cannot open a Unix socket: %v", err)
		} else {
			s.hold(rendezvous)
		}
	}
	question := outcome.in(kindLocate)
	question.Token = key
	if err := s.send(question); err != nil {
		return err
	}
	located, err := s.expect(kindLocated)
	if err != nil {
		return err
	}
	if !outcome.failed() {
		outcome = located.fallback()
	}
	if outcome.failed() {
		s.note(outcome)
		return nil
	}
	local, outcome := s.awaitCall(rendezvous, &key)
	if err := s.send(outcome.in(kindMoved)); err != nil {
		return err
	}
	s.move(local, outcome)
	return nil
}

// awaitCall finds the listener's call, which was made before it said so. Any
// local process can see the name and call too, but none knows the proof.
func (s *session) awaitCall(rendezvous *net.UnixListener, key *token) (*localPeer, Fallback) {
	deadline, _ := s.ctx.Deadline()
	deadline = time.Now().Add(time.Until(deadline) / 2)
	_ = rendezvous.SetDeadline(deadline) // fails only once closed
	for {
		conn, err := rendezvous.AcceptUnix()
		if err != nil {
			return nil, fallBack(noSegment, "shm: the dialer cannot take the listener's call: %v", err)
		}
		s.hold(conn)
		if subtle.ConstantTimeCompare(readArrived(conn, len(key.proof())), key.proof()) == 1 {
			return s.vet(conn)
		}
		s.release(conn)
		_ = conn.Close()
	}
}

// beLocated is the listener's side.
func (s *session) beLocated(question *message) error {
	local, outcome := s.call(question)
	if err := s.send(outcome.in(kindLocated)); err != nil || outcome.failed() {
		s.note(outcome)
		return err
	}
	moved, err := s.expect(kindMoved)
	if err != nil {
		return err
	}
	s.move(local, moved.fallback())
	return nil
}

func (s *session) call(question *message) (*localPeer, Fallback) {
	if outcome := cmp.Or(question.fallback(), s.canShare()); outcome.failed() {
		return nil, outcome
	}
	conn, err := net.DialUnix("unix", nil, question.Token.rendezvous())
	switch {
	case nobodyListens(err):
		return nil, fallBack(otherHost, "shm: the ends are on different hosts or in different network namespaces")
	case err != nil:
		return nil, fallBack(noSegment, "shm: the listener cannot open a Unix socket: %v", err)
	}
	s.hold(conn)
	local, outcome := s.vet(conn)
	if outcome.failed() {
		return nil, outcome
	}
	if _, err := conn.Write(question.Token.proof()); err != nil {
		return nil, fallBack(noSegment, "shm: the listener cannot reach the dialer's Unix socket: %v", err)
	}
	return local, Fallback{}
}

// A localPeer is the other end, reached and authorised on a Unix socket.
type localPeer struct {
	conn        *net.UnixConn
	credentials Credentials
}

func (s *session) vet(conn *net.UnixConn) (*localPeer, Fallback) {
	credentials, err := s.authorize(conn)
	if err != nil {
		return nil, fallBack(otherUser, "shm: %v", err)
	}
	return &localPeer{conn, credentials}, Fallback{}
}

// move leaves TCP for the Unix socket, if both ends got that far.
func (s *session) move(local *localPeer, outcome Fallback) {
	if s.note(outcome); !outcome.failed() {
		s.result.Fallbacks, s.stream = nil, nil // what TCP lacked no longer matters
		s.settle(local)
	}
}

func (s *session) settle(local *localPeer) {
	s.conn = local.conn
	s.result.Credentials, s.result.SameHost, s.result.SameUser = local.credentials, true, local.credentials.sameUser()
}
