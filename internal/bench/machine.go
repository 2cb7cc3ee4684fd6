package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
)

// A Machine says where the ranks of every contender run.
type Machine struct {
	// CPUs holds the CPU of each rank, or nothing if the kernel chooses.
	CPUs []int
	// Floor holds the lines to bounce. It is nil where two processes cannot
	// run at once or share memory.
	Floor *os.File
}

// NewMachine checks a list of CPUs. One CPU takes all ranks; of several, rank 1
// has the second to itself and the other ranks share the rest.
func NewMachine(cpus []int) (*Machine, error) {
	allowed := allowedCPUs()
	for _, cpu := range cpus {
		if !slices.Contains(allowed, cpu) {
			return nil, fmt.Errorf("cannot bind to CPU %d: this process may bind to %v", cpu, allowed)
		}
	}
	m := &Machine{CPUs: cpus}
	if m.OneCore() {
		return m, nil
	}
	var err error
	if m.Floor, err = newFloorFile(); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	return m, nil
}

// DefaultCPUs returns a CPU on each of the first cores that this process may use.
func DefaultCPUs() []int {
	var cpus []int
	seen := map[string]bool{}
	for _, cpu := range allowedCPUs() {
		if core := coreOf(cpu); !seen[core] && len(cpus) <= senderProcesses {
			seen[core] = true
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// OneCore reports whether the first two ranks have to take turns.
func (m *Machine) OneCore() bool {
	return runtime.NumCPU() == 1 || len(m.CPUs) > 0 && m.CPU(timerRank) == m.CPU(listenerRank)
}

// CPU returns the CPU of a rank, or -1 for any.
func (m *Machine) CPU(rank int) int {
	switch {
	case len(m.CPUs) == 0:
		return -1
	case len(m.CPUs) == 1:
		return m.CPUs[0]
	case rank <= listenerRank:
		return m.CPUs[rank]
	}
	dialers := slices.Delete(slices.Clone(m.CPUs), listenerRank, listenerRank+1)
	return dialers[(rank-1)%len(dialers)]
}

// start starts a worker. On one core it is bound from birth, so that it sees
// what a program on a machine with one CPU sees.
func (m *Machine) start(cmd *exec.Cmd, rank int) error {
	if m.Floor != nil {
		cmd.ExtraFiles = []*os.File{m.Floor}
	}
	if cpu := m.CPU(rank); m.OneCore() && cpu >= 0 {
		return startOn(cmd, cpu)
	}
	return cmd.Start()
}

// Close releases the floor.
func (m *Machine) Close() error {
	if m.Floor == nil {
		return nil
	}
	return m.Floor.Close()
}
