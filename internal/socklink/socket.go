package socklink

import (
	"cmp"
	"net"
	"sync"
	"syscall"
)

// A socket is a connection's system calls, without their blocking.
type socket interface {
	// tryRead returns 0 and no error if nothing has arrived.
	tryRead(p []byte) (int, error)
	// tryWrite returns how much of the parts the system took.
	tryWrite(parts [][]byte) (int, error)
	// awaitRead blocks until tryRead may have news, or fails at the
	// connection's read deadline. It may overlap tryRead.
	awaitRead() error
}

// A blockingSocket serves where only blocking calls are to be had, as on
// Windows. It reads while it waits, and leaves all writing to the flusher.
type blockingSocket struct {
	conn    net.Conn
	scratch [32 << 10]byte

	mu      sync.Mutex
	arrived []byte // part of scratch
	err     error
}

func (s *blockingSocket) tryRead(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.arrived) == 0 {
		return 0, s.err
	}
	n := copy(p, s.arrived)
	s.arrived = s.arrived[n:]
	return n, nil
}

func (*blockingSocket) tryWrite([][]byte) (int, error) { return 0, nil }

func (s *blockingSocket) awaitRead() error {
	s.mu.Lock()
	news := len(s.arrived) > 0 || s.err != nil
	s.mu.Unlock()
	if news {
		return nil
	}
	n, err := s.conn.Read(s.scratch[:])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrived = s.scratch[:n]
	if !interrupted(err) {
		s.err = err
	}
	return err
}

// Control makes a system call on a socket's descriptor, which stays open meanwhile.
func Control(conn syscall.Conn, call func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = raw.Control(func(fd uintptr) { result = call(int(fd)) })
	return cmp.Or(err, result)
}
