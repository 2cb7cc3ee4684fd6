//go:build !linux

package bench

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"time"
)

// Outside Linux, processes are not bound, and CPU time and memory not measured.

func allowedCPUs() []int           { return nil }
func coreOf(cpu int) string        { return strconv.Itoa(cpu) }
func bindProcess(int) error        { return errors.ErrUnsupported }
func startOn(*exec.Cmd, int) error { return errors.ErrUnsupported }
func cpuTime() time.Duration       { return 0 }

func residentBytes() (int64, error) {
	return 0, fmt.Errorf("resident memory on %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

// Processor names the machine's architecture.
func Processor() string { return runtime.GOARCH }
