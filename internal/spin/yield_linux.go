package spin

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// YieldCore lets another process on this core run.
func YieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// poller parks a goroutine on an event that has already happened, which makes
// the runtime poll the network once.
type poller struct {
	mu       sync.Mutex
	event    *os.File
	raw      syscall.RawConn
	step     func(fd uintptr) bool // bound once: a visit allocates nothing
	one      [8]byte
	signaled bool
}

func newPoller() (*poller, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	p := &poller{event: os.NewFile(uintptr(fd), "eventfd")}
	if p.raw, err = p.event.SyscallConn(); err != nil {
		return nil, errors.Join(err, p.event.Close())
	}
	binary.NativeEndian.PutUint64(p.one[:], 1)
	p.step = p.signal
	return p, nil
}

func (p *poller) signal(fd uintptr) (done bool) {
	if p.signaled = !p.signaled; !p.signaled {
		return true
	}
	_, err := unix.Write(int(fd), p.one[:])
	return err != nil
}

func (p *poller) visit() {
	if p.mu.TryLock() {
		p.signaled = false
		_ = p.raw.Read(p.step) // fails only once closed
		p.mu.Unlock()
	}
}

func (p *poller) close() { _ = p.event.Close() }
