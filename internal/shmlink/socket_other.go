//go:build !linux

package shmlink

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
)

// socket cannot be made outside Linux, where there are no segments to share.
type socket struct {
	conn   *net.UnixConn
	onFile func(id uint64, file *os.File)
	rung   atomic.Uint64
}

func newSocket(*net.UnixConn) (*socket, error)  { return nil, errors.ErrUnsupported }
func (*socket) sendFile(uint64, *os.File) error { return errors.ErrUnsupported }
func (*socket) wait() error                     { return errors.ErrUnsupported }
func (*socket) ring()                           {}
func (*socket) interrupt()                      {}
