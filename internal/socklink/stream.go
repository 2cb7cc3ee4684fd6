package socklink

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
)

// A Stream is a connection, encrypted or not. It is an ordinary blocking
// net.Conn, for the handshake, until [New] takes it over.
type Stream struct {
	net.Conn // wire, or the TLS connection over it
	wire     *wire
	secure   bool
}

// NewStream returns a stream in clear text.
func NewStream(conn net.Conn) *Stream {
	w := &wire{Conn: conn}
	return &Stream{Conn: w, wire: w}
}

// Secure puts TLS under the stream. The side is tls.Client or tls.Server.
func (s *Stream) Secure(side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *tls.Conn {
	conn := side(s.wire, config)
	s.Conn, s.secure = conn, true
	return conn
}

// Encrypted reports whether Secure was called.
func (s *Stream) Encrypted() bool { return s.secure }

// Socket returns the connection that the stream was made from.
func (s *Stream) Socket() net.Conn { return s.wire.Conn }

// Close closes the socket. Unlike a TLS connection's Close, it never blocks.
func (s *Stream) Close() error { return s.wire.Close() }

// A wire lies between TLS and the socket. Once detached it reads and writes
// only memory, so that crypto/tls never blocks.
type wire struct {
	net.Conn
	detached bool
	in       buffer // cipher text that has arrived

	mu  sync.Mutex // TLS also writes while it reads, to answer a key update
	out []byte     // cipher text that TLS has just made
}

// errDry is temporary, which lets crypto/tls resume in the middle of a record.
var errDry net.Error = dryError{}

type dryError struct{}

func (dryError) Error() string   { return "no more bytes have arrived" }
func (dryError) Timeout() bool   { return false }
func (dryError) Temporary() bool { return true }

func (w *wire) Read(p []byte) (int, error) {
	if !w.detached {
		return w.Conn.Read(p)
	}
	if w.in.len() == 0 {
		return 0, errDry
	}
	n := copy(p, w.in.bytes())
	w.in.drop(n)
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	if !w.detached {
		return w.Conn.Write(p)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.out) > maxCipherText {
		return 0, errKeyUpdates
	}
	w.out = append(w.out, p...)
	return len(p), nil
}

// takeOut appends to dst the cipher text that TLS has made.
func (w *wire) takeOut(dst []byte) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(dst) == 0 {
		dst, w.out = w.out, dst
		return dst
	}
	dst = append(dst, w.out...)
	w.out = w.out[:0]
	return dst
}

// maxCipherText is more than any one send makes, so only answers reach it.
const maxCipherText = 4 << 20

var errKeyUpdates = errors.New("the peer asks for too many TLS key updates")

func interrupted(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
