package single_copy

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"

	"github.com/vaderipc/vader/internal/fault"
)

var (
	errStranger = errors.New("its process id now names another process")
	errTooWide  = errors.New("a 32-bit process cannot address the peer's memory")
)

// A process is a peer as the kernel's cross-memory calls see it.
type process struct {
	pid int
	identity
}

// copy moves data to or from the address, and returns fault.ErrFault if it is
// the process's memory that is at fault and not the mechanism.
func (p *process) copy(address uint64, data []byte, put bool) error {
	const top = uint64(math.MaxUint)
	if p.Beacon > top || address > top-uint64(len(data)) {
		return errTooWide
	}
	for {
		n, err := p.transfer(address, data, put)
		switch {
		case err != nil:
			return err
		case n == len(data):
			return nil
		case n == 0:
			return fault.ErrFault
		}
		address, data = address+uint64(n), data[n:]
	}
}

// probe reads and writes the process's beacon.
func (p *process) probe() error {
	switch {
	case p.Beacon == 0:
		return errNoBeacon
	case p.pid <= 0:
		return errors.New("the peer is outside this PID namespace (share one, as docker --pid does)")
	}
	if err := p.copy(p.Beacon, nil, false); err != nil {
		return explain(err)
	}
	return explain(p.copy(p.Beacon, nil, true))
}

// explain adds the likely cause and its cure to the kernel's refusal.
func explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSYS):
		return fmt.Errorf("%w (the kernel, an emulator or a seccomp filter withholds it)", err)
	case !errors.Is(err, os.ErrPermission):
		return err
	}
	var causes []string
	if status, _ := os.ReadFile("/proc/self/status"); strings.Contains(string(status), "\nSeccomp:\t2") {
		causes = append(causes, "a seccomp filter is in force: let it allow process_vm_readv and process_vm_writev")
	}
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if scope := strings.TrimSpace(string(text)); scope != "" && scope != "0" {
		causes = append(causes, "Yama's kernel.yama.ptrace_scope is "+scope+": set it to 0, or grant CAP_SYS_PTRACE")
	}
	if causes == nil {
		causes = append(causes, "the peer is not dumpable, or has another group, user namespace or more capabilities: grant CAP_SYS_PTRACE")
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(causes, ", or "))
}
