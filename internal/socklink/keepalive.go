package socklink

import (
	"net"
	"time"
)

// KeepAlive makes a quiet connection fail once its peer's host has been silent
// for the timeout. The probes come from the kernel, so a stopped process still
// answers them and an idle one needs no timer.
func KeepAlive(conn *net.TCPConn, timeout time.Duration) error {
	const probes = 3
	interval := max((timeout / 2 / probes).Truncate(time.Second), time.Second)
	idle := max((timeout - probes*interval).Truncate(time.Second), time.Second)
	if err := conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: idle, Interval: interval, Count: probes}); err != nil {
		return err
	}
	return setUserTimeout(conn, timeout)
}
