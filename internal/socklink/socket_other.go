//go:build !linux && !darwin

package socklink

import "net"

func newSocket(conn net.Conn) socket { return &blockingSocket{conn: conn} }
