//go:build !linux

package socklink

import (
	"net"
	"time"
)

// A watchdog has nothing to watch outside Linux, where no user timeout is set.
// A nil watchdog belongs to a Unix socket, where a write is a delivery.
type watchdog struct{}

func newWatchdog(*net.TCPConn, time.Duration) *watchdog { return new(watchdog) }

func (*watchdog) wrote()               {}
func (*watchdog) mute(bool)            {}
func (*watchdog) stop()                {}
func (w *watchdog) acknowledged() bool { return w == nil }

func setUserTimeout(*net.TCPConn, time.Duration) error { return nil }
