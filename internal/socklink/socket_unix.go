//go:build linux || darwin

package socklink

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A rawSocket calls the system on the connection's non-blocking descriptor.
// Its callbacks are bound once, since a closure would allocate on each call.
type rawSocket struct {
	raw syscall.RawConn

	read struct {
		call func(fd uintptr)
		into []byte
		n    int
		err  error
	}
	write struct {
		call  func(fd uintptr)
		parts [][]byte
		n     int
		err   error
	}
	await struct {
		call  func(fd uintptr) bool
		woken bool
	}
}

func newSocket(conn net.Conn) socket {
	if conn, ok := conn.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			s := &rawSocket{raw: raw}
			s.read.call, s.write.call, s.await.call = s.doRead, s.doWrite, s.readable
			return s
		}
	}
	return &blockingSocket{conn: conn}
}

// tryRead goes through Control, because a parked awaitRead holds the read lock.
func (s *rawSocket) tryRead(p []byte) (int, error) {
	s.read.into = p
	if err := s.raw.Control(s.read.call); err != nil {
		return 0, err
	}
	if s.read.n == 0 && s.read.err == nil {
		return 0, io.EOF
	}
	return progress("read", s.read.n, s.read.err)
}

func (s *rawSocket) doRead(fd uintptr) {
	s.read.n, s.read.err = unix.Read(int(fd), s.read.into)
}

func (s *rawSocket) tryWrite(parts [][]byte) (int, error) {
	s.write.parts = parts
	if err := s.raw.Control(s.write.call); err != nil {
		return 0, err
	}
	return progress("write", s.write.n, s.write.err)
}

func (s *rawSocket) doWrite(fd uintptr) {
	if parts := s.write.parts; len(parts) == 1 {
		s.write.n, s.write.err = unix.Write(int(fd), parts[0])
	} else {
		s.write.n, s.write.err = unix.Writev(int(fd), parts)
	}
}

// progress reads the result of a call that may have had nothing to do.
func progress(call string, n int, err error) (int, error) {
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return 0, nil
	}
	return 0, os.NewSyscallError(call, err)
}

func (s *rawSocket) awaitRead() error {
	s.await.woken = false
	return s.raw.Read(s.await.call)
}

// readable looks once, for what came before Go's edge-triggered poller was
// listening. Its second call is the wake-up.
func (s *rawSocket) readable(fd uintptr) bool {
	if s.await.woken {
		return true
	}
	s.await.woken = true
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	n, _ := unix.Poll(fds[:], 0)
	return n != 0 // an error too: Wait may return early
}
