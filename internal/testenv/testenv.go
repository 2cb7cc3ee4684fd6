// Package testenv lets tests ask for outside programs and start real child processes.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// roleVariable tells a re-executed test binary which role to play.
const roleVariable = "TEST_ROLE"

// Need returns the path of a program. Without it the test is skipped, or fails in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	NeedThat(t, err == nil, "the program "+program)
	return path
}

// NeedThat skips the test unless ok, saying what it needs. In CI (CI=true) it fails instead.
func NeedThat(t testing.TB, ok bool, what string) {
	t.Helper()
	switch {
	case ok:
	case os.Getenv("CI") == "true":
		t.Fatalf("needs %s", what)
	default:
		t.Skipf("needs %s", what)
	}
}

// Emulated reports whether the test binary runs under the emulator that $TEST_EXEC names.
func Emulated() bool { return os.Getenv("TEST_EXEC") != "" }

// SkipIfEmulated skips a test of something that the emulator lacks.
func SkipIfEmulated(t testing.TB, lacks string) {
	t.Helper()
	if Emulated() {
		t.Skipf("the emulator lacks %s", lacks)
	}
}

// Command returns a command that runs this test binary in one of the roles
// given to [Main], through $TEST_EXEC if that is set. Add to its Env with append.
func Command(role string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	line := slices.Concat(strings.Fields(os.Getenv("TEST_EXEC")), []string{self}, args)
	cmd := exec.Command(line[0], line[1:]...)
	if err != nil {
		cmd.Err = err
	}
	// The race detector otherwise sleeps for a second as each child exits.
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	return cmd
}

// Main is a TestMain. It runs the tests or, in a child from [Command], the
// role; a role's error goes to standard error and gives exit status 1.
func Main(m *testing.M, roles map[string]func(args []string) error) {
	name := os.Getenv(roleVariable)
	if name == "" {
		os.Exit(m.Run())
	}
	err := errors.New("no such role")
	if role, ok := roles[name]; ok {
		err = role(os.Args[1:])
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}
