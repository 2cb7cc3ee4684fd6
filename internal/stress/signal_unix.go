//go:build unix

package stress

import (
	"os"
	"syscall"
	"time"
)

// killedStatus is the exit code of a process that was killed.
const killedStatus = -1

// pause stops a process for a while, and reports whether it could.
func pause(p *os.Process, d time.Duration) bool {
	if p.Signal(syscall.SIGSTOP) != nil {
		return false
	}
	time.AfterFunc(d, func() { _ = p.Signal(syscall.SIGCONT) })
	return true
}
