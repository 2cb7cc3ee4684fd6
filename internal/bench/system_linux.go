package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/affinity"
)

func allowedCPUs() []int {
	cpus, _ := affinity.Get() // where it is refused, nothing is bound
	return cpus
}

// coreOf returns the same text for the hardware threads of one core.
func coreOf(cpu int) string {
	siblings, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	if err != nil {
		return strconv.Itoa(cpu)
	}
	return string(siblings)
}

func bindThread(id, cpu int) error {
	var set unix.CPUSet
	set.Set(cpu)
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(id, &set))
}

// bindProcess binds threads until it finds no new one. Later ones inherit.
func bindProcess(cpu int) error {
	bound := map[int]bool{}
	for {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		known := len(bound)
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err != nil {
				return err
			}
			if err := bindThread(id, cpu); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
			bound[id] = true
		}
		if len(bound) == known {
			return nil
		}
	}
}

// startOn starts cmd from a thread that is bound to cpu for that moment.
func startOn(cmd *exec.Cmd, cpu int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, err := affinity.Get()
	if err != nil {
		return err
	}
	if err := affinity.Set([]int{cpu}); err != nil {
		return err
	}
	return errors.Join(cmd.Start(), affinity.Set(before))
}

// cpuTime returns the CPU time that all threads of this process have used.
func cpuTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // this clock always exists
	return time.Duration(now.Nano())
}

// residentBytes reads smaps_rollup, which is exact where statm is not.
func residentBytes() (int64, error) {
	text, err := procValue("/proc/self/smaps_rollup", "Rss")
	if err != nil {
		return 0, err
	}
	kilobytes, err := strconv.ParseInt(strings.TrimSuffix(text, " kB"), 10, 64)
	return kilobytes * kib, err
}

// Processor names the machine's CPU, or else its architecture.
func Processor() string {
	if name, err := procValue("/proc/cpuinfo", "model name"); err == nil {
		return name
	}
	return runtime.GOARCH
}

func procValue(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %q", path, key)
}
