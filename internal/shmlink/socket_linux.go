package shmlink

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/transport"
)

// The socket carries 64-bit words: zero is a doorbell, and any other is the id
// of the file attached to it.
const wordSize = 8

var doorbell [wordSize]byte

// socket never blocks a writer, and parks only the goroutine in wait.
type socket struct {
	conn   *net.UnixConn
	raw    syscall.RawConn
	onFile func(id uint64, file *os.File)
	rung   atomic.Uint64

	// Bound once, so that ringing and waiting allocate nothing.
	writeDoorbell func(fd uintptr)
	read          func(fd uintptr) bool

	words   [32 * wordSize]byte
	control []byte
	vector  unix.Iovec
	message unix.Msghdr
	n       int
	errno   syscall.Errno
}

func newSocket(conn *net.UnixConn) (*socket, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &socket{conn: conn, raw: raw, control: make([]byte, shm.ControlSize)}
	s.writeDoorbell, s.read = writeDoorbell, s.receive
	s.vector.Base = &s.words[0]
	s.vector.SetLen(len(s.words))
	s.message.Iov, s.message.Iovlen, s.message.Control = &s.vector, 1, &s.control[0]
	return s, conn.SetDeadline(time.Time{})
}

// writeDoorbell ignores errors: a full socket already holds a doorbell, and
// wait reports a broken one.
func writeDoorbell(fd uintptr) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&doorbell)), wordSize, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
}

func (s *socket) ring() {
	s.rung.Add(1)
	_ = s.raw.Control(s.writeDoorbell) // fails only once closed
}

func (s *socket) sendFile(id uint64, file *os.File) error {
	word, rights := binary.LittleEndian.AppendUint64(nil, id), unix.UnixRights(int(file.Fd()))
	var err error
	closed := s.raw.Control(func(fd uintptr) {
		err = unix.Sendmsg(int(fd), word, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
	return errors.Join(closed, os.NewSyscallError("sendmsg", err))
}

// receive makes a raw call, which cannot block, to keep the scheduler out of a wake-up.
// What ends a park is left for the next wait to read: the news is in the rings.
func (s *socket) receive(fd uintptr) (done bool) {
	if s.errno == unix.EAGAIN {
		s.errno = unix.EINTR
		return true
	}
	s.message.SetControllen(len(s.control))
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&s.message)), unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	s.n, s.errno = int(n), errno
	return errno != unix.EAGAIN
}

func (s *socket) wait() error {
	if err := s.raw.Read(s.read); err != nil {
		return err
	}
	switch {
	case s.errno == unix.EINTR:
		return nil
	case s.errno != 0:
		return s.errno
	case s.n == 0:
		return io.EOF
	}
	file, _ := shm.Unpack(s.control[:s.message.Controllen], int(s.message.Flags)) // nil tells of a drop
	var id uint64
	if s.n%wordSize == 0 { // the kernel ends a read at the word that has a file
		id = binary.LittleEndian.Uint64(s.words[s.n-wordSize:])
	}
	if id != 0 && s.onFile != nil {
		s.onFile(id, file)
	} else if file != nil {
		_ = file.Close()
	}
	if s.n%wordSize != 0 {
		return fmt.Errorf("%w: %d stray bytes on the socket", transport.ErrProtocol, s.n)
	}
	return nil
}

// interrupt makes wait fail from now on.
func (s *socket) interrupt() { _ = s.conn.SetReadDeadline(time.Unix(1, 0)) }
