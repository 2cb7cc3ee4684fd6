package psm2

import "golang.org/x/sys/unix"

// yieldCore lets another process on this core run: perhaps the peer.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
