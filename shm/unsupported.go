//go:build !linux

package shm

import (
	"errors"
	"fmt"
	"net"
	"os"
)

var errUnsupported = fmt.Errorf("shm: sealed memory files need Linux: %w", errors.ErrUnsupported)

func newMemoryFile(string, int) (*os.File, error) { return nil, errUnsupported }
func seal(*os.File, Access) error                 { return errUnsupported }
func checkSealed(*os.File, int) error             { return errUnsupported }

// Discard needs Linux.
func Discard([]byte) error { return errUnsupported }

// Send needs Linux.
func Send(*net.UnixConn, []byte, *os.File) error { return errUnsupported }

// Receive reads once from conn. No file ever comes.
func Receive(conn *net.UnixConn, data []byte) (int, *os.File, error) {
	n, err := conn.Read(data)
	return n, nil, err
}
