//go:build linux || darwin

package handshake

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/socklink"
)

func nobodyListens(err error) bool {
	return errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT)
}

func backlogFull(err error) bool { return errors.Is(err, unix.EAGAIN) }

func outOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ETOOMANYREFS)
}

func peerGone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}

// readArrived returns up to n bytes that have arrived, without waiting.
func readArrived(conn *net.UnixConn, n int) []byte {
	data := make([]byte, n)
	if socklink.Control(conn, func(fd int) (err error) { n, err = unix.Read(fd, data); return err }) != nil {
		return nil
	}
	return data[:n]
}

// lockDirectory keeps out other listeners until unlock. Any user can hold such
// a lock, so it gives up after a second.
func lockDirectory(path string) (unlock func()) {
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	for start := time.Now(); time.Since(start) < time.Second; time.Sleep(time.Millisecond) {
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
	}
	return func() { _ = dir.Close() }
}
