package conformance

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const canStop = Stopping

// WhileStopped runs f with every thread of the other end stopped by SIGSTOP.
// The case needs [Stopping].
func (e *End) WhileStopped(f func()) {
	e.Check(syscall.Kill(e.otherPID, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(e.otherPID, syscall.SIGCONT) }()
	e.Until("the other end has stopped", func() bool {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", e.otherPID))
		e.Check(err)
		for _, thread := range threads {
			if stat, err := os.ReadFile(thread); err == nil && !bytes.Contains(stat, []byte(") T ")) {
				return false
			}
		}
		return true
	})
	f()
}
