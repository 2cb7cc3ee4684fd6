package handshake

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/vaderipc/vader/internal/socklink"
	"github.com/vaderipc/vader/shm"
)

// A session is one end of one handshake.
type session struct {
	*Host
	ctx    context.Context // its end closes the sockets, which interrupts any step
	disarm func() bool
	commit func() bool // lets it outlast its listener's Close, unless that has begun
	dialer bool
	seated bool // Reserve has succeeded

	conn      net.Conn         // where the conversation is
	stream    *socklink.Stream // conn, unless that is a Unix socket
	own, peer terms
	declined  []error // for each usable hook, why this end will not use it
	segment   *shm.Segment
	carrier   carrier
	result    Result

	mu      sync.Mutex
	sockets []io.Closer // closed at the end, unless a link has taken them
	over    bool        // takes no more sockets

	railMu     sync.Mutex                          // a listener's rails come from other sessions
	rails      [socklink.MaxRails]*socklink.Stream // further sockets, from 1
	railsFinal bool
}

// newSession starts the clock. The caller ends with conclude and then cancel.
func (h *Host) newSession(ctx context.Context, dialer bool) (*session, context.CancelFunc) {
	ctx, cancel := context.WithTimeoutCause(ctx, h.Timeout, errTimeout)
	s := &session{Host: h, ctx: ctx, dialer: dialer, result: Result{Credentials: unknown, Sockets: 1}}
	s.commit = func() bool { return true }
	s.disarm = context.AfterFunc(ctx, s.closeSockets)
	return s, cancel
}

var errTimeout = refuse(timedOut, "the other end did not finish the handshake within HandshakeTimeout")

// hold makes the session answerable for a socket, or closes it if it is too late.
func (s *session) hold(socket io.Closer) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		_ = socket.Close()
		return false
	}
	s.sockets = append(s.sockets, socket)
	return true
}

// release undoes hold, for sockets that have a new owner.
func (s *session) release(sockets ...net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range sockets {
		s.sockets = slices.DeleteFunc(s.sockets, func(c io.Closer) bool { return c == socket })
	}
}

func (s *session) closeSockets() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		_ = socket.Close()
	}
	s.sockets, s.over = nil, true
}

func (s *session) role() string { return roleName(s.dialer) }

func roleName(dialer bool) string {
	if dialer {
		return "dialer"
	}
	return "listener"
}

// send sends m. A peer that hung up may have said why, which is the better error.
func (s *session) send(m *message) error {
	err := writeMessage(s.conn, m)
	if peerGone(err) {
		if last, _ := readMessage(s.conn); last != nil && last.Kind == kindRefusal {
			return last.refusal()
		}
	}
	return err
}

func (s *session) expect(kinds ...kind) (*message, error) { return expect(s.conn, kinds...) }

func expect(r io.Reader, kinds ...kind) (*message, error) {
	m, err := readMessage(r)
	switch {
	case err != nil:
		return nil, err
	case m.Kind == kindRefusal:
		return nil, m.refusal()
	case !slices.Contains(kinds, m.Kind):
		return nil, refuse(malformed, "handshake message %d came out of turn", m.Kind)
	}
	return m, nil
}

// note records a transport that was passed over.
func (s *session) note(f Fallback) {
	if f.failed() && !slices.Contains(s.result.Fallbacks, f) {
		s.result.Fallbacks = append(s.result.Fallbacks, f)
	}
}

// socketName is the transport of a connection that stays where it is.
func (s *session) socketName() string {
	if s.stream != nil {
		return TCP
	}
	return Unix
}

// takeSeat reserves the peer's place and draws up this end's terms.
func (s *session) takeSeat() error {
	if err := s.Reserve(); err != nil {
		return &refusal{reason: tooManyPeers, cause: err}
	}
	s.seated = true
	s.own = terms{
		MaxMessage:    s.Limits.MaxMessage,
		MaxUnreceived: s.Limits.MaxUnreceived,
		MaxPending:    int32(s.Limits.MaxPending),
		Geometry:      s.Geometry,
		SharedMemory:  s.Transports.Allows(SharedMemory),
		Socket:        s.allowsSocket(s.socketName()),
		Willing:       s.willingHooks(),
	}
	if s.result.SameUser {
		s.own.Card = s.Card()
	}
	return nil
}

// introduce completes a hello or an answer.
func (s *session) introduce(m *message) *message {
	m.Terms, m.text = s.own, s.hooks.names
	return m
}

// meet takes in the other end's hello or answer.
func (s *session) meet(m *message) (err error) {
	s.peer = m.Terms
	s.result.Limits = s.peer.limits()
	s.result.Hooks, err = parseHookNames(m.text)
	if err = errors.Join(err, s.result.Limits.Check(), s.peer.Geometry.Check()); err != nil {
		return refuse(malformed, "the terms of the handshake are invalid: %w", err)
	}
	if s.result.SameUser {
		s.result.Card = s.peer.Card
	}
	return nil
}

// checkCarried refuses a connection that is left on a socket against either end's wish.
func (s *session) checkCarried() error {
	if s.segment != nil || s.carrier.Carrier != nil || s.own.Socket && s.peer.Socket {
		return nil
	}
	s.noteDeclinedHooks()
	who := roleName(s.own.Socket != s.dialer)
	return refuse(noTransport, "no transport is left: the %s's Transports (VADER_TRANSPORTS) forbids %s; %s",
		who, s.socketName(), s.result.Explain())
}

// Explain says why no better transport is in use, or is empty.
func (r *Result) Explain() string {
	details := make([]string, len(r.Fallbacks))
	for i, f := range r.Fallbacks {
		details[i] = f.Detail
	}
	return strings.Join(details, "; ")
}
