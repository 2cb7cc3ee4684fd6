//go:build linux && amd64 && !nodlopen

package psm2

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/testenv"
)

// The library runs without a card if /dev/hfi1_0 and a sysfs directory exist.
// So the test binary starts itself again in a mount namespace with a /dev of
// its own, which also takes the library's files with it.
const stageVariable = "TEST_NAMESPACE" // "new", then "ready"

var (
	roles          = map[string]func([]string) error{}
	errNoNamespace error
)

func TestMain(m *testing.M) {
	switch os.Getenv(stageVariable) {
	case "":
		errNoNamespace = runInNamespace()
	case "new":
		errNoNamespace = furnishNamespace()
	}
	testenv.Main(m, roles)
}

// runInNamespace returns only if it cannot start.
func runInNamespace() error {
	// Most of a case's time is spent waiting for the library to load and to close.
	cmd := exec.Command("/proc/self/exe", append([]string{"-test.parallel=6"}, os.Args[1:]...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), stageVariable+"=new")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = cmd.Wait() // the status says it
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// furnishNamespace relies on Unshareflags having made every mount private.
func furnishNamespace() error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", 0, ""); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(os.DevNull, nil, 0o600),
		unix.Mount(fmt.Sprint("/proc/self/fd/", null.Fd()), os.DevNull, "", unix.MS_BIND, ""),
		os.WriteFile("/dev/hfi1_0", nil, 0o600),
		os.Mkdir("/dev/shm", 0o700),
		os.Mkdir("/dev/sysfs", 0o700),
		os.Setenv("HFI_SYSFS_PATH", "/dev/sysfs"),
		os.Setenv("PSM2_DEVICES", "self,shm"),
		os.Setenv(stageVariable, "ready"),
	)
}

func needLibrary(t testing.TB) {
	t.Helper()
	err := New(Config{}).library.load()
	testenv.NeedThat(t, err == nil, fmt.Sprintf("libpsm2-2 (%v)", err))
	testenv.NeedThat(t, errNoNamespace == nil, fmt.Sprintf("a mount namespace (%v)", errNoNamespace))
}

// compile runs gcc, and returns the path of what it made.
func compile(t testing.TB, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "compiled")
	if out, err := exec.Command(testenv.Need(t, "gcc"), append(args, "-o", path)...).CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	return path
}
