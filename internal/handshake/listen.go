package handshake

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"time"
)

// answerGrace is how long Close waits for the dialers that have had their answer.
// Their Dial may have returned, so they are owed a close and not a loss.
const answerGrace = 250 * time.Millisecond

// A Listener answers the calls to one address, each in its own goroutine.
type Listener struct {
	host    *Host
	addr    string
	sockets []net.Listener
	deliver func(*Result)

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	last    context.Context // ends answerGrace later
	giveUp  context.CancelFunc
	lobby   *lobby
	running sync.WaitGroup
}

// UniqueName returns a name that nobody else listens on.
func UniqueName() string { return strings.ToLower(rand.Text()) }

// Listen starts to answer, and gives each connection to deliver.
func (h *Host) Listen(addr Address, deliver func(*Result)) (*Listener, error) {
	l := &Listener{host: h, addr: addr.text, deliver: deliver, lobby: newLobby(maxCallers, h.Timeout/5)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.last, l.giveUp = context.WithCancel(context.Background())
	if err := l.bind(addr); err != nil {
		return nil, errors.Join(explain(err), l.Close())
	}
	for _, socket := range l.sockets {
		spare := openSpare()
		l.running.Go(func() { l.serve(socket, spare) })
	}
	return l, nil
}

func (l *Listener) bind(addr Address) error {
	if len(addr.hosts) == 0 {
		socket, err := listenUnix(addr.socket, l.host.Authorize != nil)
		if err == nil {
			l.sockets = append(l.sockets, socket)
		}
		return err
	}
	security, err := l.host.security()
	if err != nil {
		return err
	}
	if err := security.checkListener(); err != nil {
		return err
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // its sockets have no user timeout
	var bound []string
	for _, hostPort := range addr.hosts {
		socket, err := config.Listen(l.ctx, "tcp", hostPort)
		if err != nil {
			return err
		}
		l.sockets, bound = append(l.sockets, socket), append(bound, withPort(hostPort, socket.Addr()))
	}
	l.addr = tcpScheme + strings.Join(bound, ",")
	return nil
}

// withPort keeps the host as it was given, since a certificate may name it.
func withPort(hostPort string, bound net.Addr) string {
	host, _, _ := net.SplitHostPort(hostPort) // checked by ParseAddress
	boundHost, port, _ := net.SplitHostPort(bound.String())
	if host == "" {
		host = boundHost
	}
	return net.JoinHostPort(host, port)
}

// Addr returns the address, with any port that the system chose.
func (l *Listener) Addr() string { return l.addr }

// Close ends the handshakes in progress. After it, deliver is not called.
func (l *Listener) Close() error {
	l.cancel()
	defer l.giveUp()
	defer time.AfterFunc(answerGrace, l.giveUp).Stop()
	var errs []error
	for _, socket := range l.sockets {
		errs = append(errs, socket.Close())
	}
	l.running.Wait()
	return errors.Join(errs...)
}

// openSpare holds a descriptor back, or returns nil if there is none to be had.
func openSpare() *os.File {
	spare, _ := os.Open(os.DevNull)
	return spare
}

// serve accepts until Close. At the descriptor limit it gives up its spare, so
// as to take each call and say why it is refused.
func (l *Listener) serve(socket net.Listener, spare *os.File) {
	defer func() { _ = spare.Close() }() // harmless on nil
	for l.ctx.Err() == nil {
		conn, err := socket.Accept()
		switch {
		case err == nil && spare == nil:
			if spare, err = os.Open(os.DevNull); outOfDescriptors(err) {
				l.turnAway(conn, &refusal{reason: noDescriptors, cause: errDescriptors})
				continue
			}
			l.admit(conn)
		case err == nil:
			l.admit(conn)
		case outOfDescriptors(err) && spare != nil:
			_ = spare.Close()
			spare = nil
		default:
			sleep(l.ctx, 10*time.Millisecond)
		}
	}
}

var errDescriptors = errors.New("the listener has reached its descriptor limit (too many open files)")

func (l *Listener) turnAway(conn net.Conn, r *refusal) {
	l.host.Refused(Refusals[r.reason])
	_ = writeMessage(conn, r.message()) // a new socket has room for it
	_ = conn.Close()
}

func (l *Listener) admit(conn net.Conn) {
	ctx, leave := l.lobby.enter(l.last)
	l.running.Go(func() {
		defer leave()
		s, cancel := l.host.newSession(ctx, false)
		defer cancel()
		s.commit = context.AfterFunc(l.ctx, cancel)
		defer s.commit()
		result, err := s.conclude(s.answer(conn, l.addr))
		if err == nil {
			l.deliver(result)
		} else if r, ok := errors.AsType[*refusal](err); ok && (r.reason != hungUp || s.seated) {
			// One that hangs up before its hello is a probe, or a rail that was not needed.
			l.host.Refused(Refusals[r.reason])
		}
	})
}
