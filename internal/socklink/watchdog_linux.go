package socklink

import (
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A watchdog keeps a stopped peer from passing for a lost one. Linux applies
// the user timeout also to a closed receive window, though the peer's host
// answers every probe. So while data is outstanding, and only then, the
// watchdog lifts the timeout for as long as that is the case.
//
// A nil watchdog belongs to a Unix socket, where a write is a delivery.
type watchdog struct {
	conn     *net.TCPConn
	timeout  time.Duration
	timer    *time.Timer
	watching atomic.Bool

	// For mute, and made once: under load it runs for every message.
	raw     syscall.RawConn
	setMark func(fd uintptr)
	mark    int
}

func newWatchdog(conn *net.TCPConn, timeout time.Duration) *watchdog {
	w := &watchdog{conn: conn, timeout: timeout}
	w.timer = time.AfterFunc(time.Hour, w.check)
	w.timer.Stop()
	w.raw, _ = conn.SyscallConn() // fails only for a zero TCPConn
	w.setMark = func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, w.mark) }
	return w
}

// wrote notes that data is, or is about to be, outstanding.
func (w *watchdog) wrote() {
	if w != nil && !w.watching.Load() && !w.watching.Swap(true) {
		w.timer.Reset(w.timeout / 4)
	}
}

func (w *watchdog) stop() {
	if w != nil {
		w.timer.Stop()
	}
}

func (w *watchdog) check() {
	w.watching.Store(false)
	info, err := w.info()
	if err != nil {
		return // closed
	}
	timeout := w.timeout
	if windowClosed := info.Unacked == 0 && info.Notsent_bytes > 0; windowClosed && info.Probes < 2 {
		timeout = 0
	}
	if setUserTimeout(w.conn, timeout) == nil && (info.Unacked > 0 || info.Notsent_bytes > 0) {
		w.wrote()
	}
}

// acknowledged reports whether the peer's host has all that the system took.
func (w *watchdog) acknowledged() bool {
	if w == nil {
		return true
	}
	var outstanding int // still counted after the connection has failed
	err := Control(w.conn, func(fd int) (err error) {
		outstanding, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return err == nil && outstanding == 0
}

// mute sets a low-water mark, under which arrivals wake nobody but can be read.
// Lowering it wakes a waiter for what has come. It needs the hush's lock.
func (w *watchdog) mute(on bool) {
	if w == nil {
		return
	}
	if w.mark = 1; on {
		w.mark = 1 << 20
	}
	_ = w.raw.Control(w.setMark) // fails only once closed
}

func (w *watchdog) info() (info *unix.TCPInfo, err error) {
	err = Control(w.conn, func(fd int) (err error) {
		info, err = unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		return err
	})
	return info, err
}

func setUserTimeout(conn *net.TCPConn, timeout time.Duration) error {
	return Control(conn, func(fd int) error {
		err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
		return os.NewSyscallError("setsockopt(TCP_USER_TIMEOUT)", err)
	})
}
