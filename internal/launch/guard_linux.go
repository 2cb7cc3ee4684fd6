package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
)

// supervisorVariable holds the descriptor of a pipe on which the guard sends its
// signals, a byte each. The end of the pipe is the guard's death.
const supervisorVariable = "VADER_SUPERVISOR"

// IsSupervisor reports whether this process was started by [Guard].
func IsSupervisor() bool { return os.Getenv(supervisorVariable) != "" }

// Guard runs this program again, with the same arguments, to call [Supervise].
// It passes signals on and returns the supervisor's exit status.
func Guard() (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	if err := adoptOrphans(); err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	// Inherited under its own number, which leaves the user's descriptors as they are.
	var pipe [2]int
	if err := syscall.Pipe(pipe[:]); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}
	syscall.CloseOnExec(pipe[1])
	toSupervisor := os.NewFile(uintptr(pipe[1]), "signals")
	defer toSupervisor.Close()

	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), supervisorVariable+"="+strconv.Itoa(pipe[0]))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// In a session of their own, ranks get Ctrl-C once, from here, and can still read the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), syscall.Close(pipe[0])); err != nil {
		return 0, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			_, _ = toSupervisor.Write([]byte{byte(s.(syscall.Signal))}) // fails only if it is about to be reaped
			if s == syscall.SIGTSTP {
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			}
		case err := <-exited:
			if cmd.ProcessState == nil {
				return 0, err
			}
			ending := cmd.ProcessState.Sys().(syscall.WaitStatus)
			if ending.Signaled() {
				killDescendants()
				return ExitStatus(ending), fmt.Errorf("the ranks' supervisor: %w", err)
			}
			return ExitStatus(ending), nil
		}
	}
}

// guardSignals returns the signals that the guard passes on, and SIGKILL when it dies.
func guardSignals() (<-chan syscall.Signal, error) {
	fd, err := strconv.Atoi(os.Getenv(supervisorVariable))
	if err != nil {
		return nil, fmt.Errorf("%s is not for users to set: %w", supervisorVariable, err)
	}
	syscall.CloseOnExec(fd)
	pipe := os.NewFile(uintptr(fd), "signals")
	signals := make(chan syscall.Signal, 1)
	go func() {
		for number := make([]byte, 1); ; signals <- syscall.Signal(number[0]) {
			if _, err := pipe.Read(number); err != nil {
				signals <- syscall.SIGKILL
				return
			}
		}
	}()
	return signals, os.Unsetenv(supervisorVariable)
}
