package handshake

import (
	"errors"
	"io"
	"io/fs"
	"net"

	"golang.org/x/sys/windows"
)

func nobodyListens(err error) bool {
	return errors.Is(err, windows.WSAECONNREFUSED) || errors.Is(err, fs.ErrNotExist)
}

func backlogFull(error) bool { return false }

func outOfDescriptors(err error) bool { return errors.Is(err, windows.WSAEMFILE) }

func peerGone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, windows.WSAECONNRESET) || errors.Is(err, windows.WSAECONNABORTED)
}

// peerCredentials has none to give, and os.Geteuid is -1 too. The permissions
// of the socket's directory decide who connects.
func peerCredentials(*net.UnixConn) (Credentials, error) { return unknown, nil }

func ambiguous(int) bool { return false }

// readArrived serves the move to shared memory, which needs Linux.
func readArrived(*net.UnixConn, int) []byte { return nil }

func lockDirectory(string) (unlock func()) { return func() {} }
