package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/vaderipc/vader/internal/affinity"
	"github.com/vaderipc/vader/internal/testenv"
)

// A runningJob is "vader run" over a shell script.
type runningJob struct {
	*exec.Cmd
	t      *testing.T
	stdout *bufio.Reader
	stderr strings.Builder
}

func startJob(t *testing.T, flags, script string) *runningJob {
	t.Helper()
	return startRun(t, append(strings.Fields(flags), testenv.Need(t, "sh"), "-c", script)...)
}

func startRun(t *testing.T, args ...string) *runningJob {
	t.Helper()
	if testenv.Emulated() {
		t.Skip("the emulator cannot make a process a subreaper")
	}
	j := &runningJob{Cmd: testenv.Command("vader", append([]string{"run"}, args...)...), t: t}
	j.Stdin, j.Stderr = strings.NewReader("input\n"), &j.stderr
	out, err := j.StdoutPipe()
	if err == nil {
		err = j.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Process.Kill() })
	j.stdout = bufio.NewReader(out)
	return j
}

// lines returns the next n lines of output, sorted.
func (j *runningJob) lines(n int) []string {
	j.t.Helper()
	lines := make([]string, n)
	for i := range lines {
		line, err := j.stdout.ReadString('\n')
		if err != nil {
			j.t.Fatalf("after %q: %v", lines[:i], err)
		}
		lines[i] = strings.TrimSuffix(line, "\n")
	}
	slices.Sort(lines)
	return lines
}

func (j *runningJob) expect(want ...string) {
	j.t.Helper()
	if got := j.lines(len(want)); !slices.Equal(got, want) {
		j.t.Errorf("output %q, want %q", got, want)
	}
}

// finish waits for the end of the output, which any surviving process would hold open.
func (j *runningJob) finish(status int, complaint string) {
	j.t.Helper()
	rest, _ := io.ReadAll(j.stdout)
	_ = j.Wait()
	if got := j.ProcessState.ExitCode(); got != status || len(rest) > 0 || !strings.Contains(j.stderr.String(), complaint) {
		j.t.Errorf("status %d, output %q, errors %q; want status %d and %q", got, rest, j.stderr.String(), status, complaint)
	}
}

func (j *runningJob) send(sig os.Signal) {
	j.t.Helper()
	if err := j.Process.Signal(sig); err != nil {
		j.t.Fatal(err)
	}
}

func TestRunGivesRanksPrefixesAndInput(t *testing.T) {
	j := startJob(t, "-n 3 --prefix", `read line; printf "$VADER_RANK of "; printf "$VADER_SIZE:$line"; echo oops >&2`)
	j.expect("[0] 0 of 3:input", "[1] 1 of 3:", "[2] 2 of 3:")
	j.finish(0, "[2] oops\n")
}

func TestRunNamesEachJobAnew(t *testing.T) {
	a, b := startJob(t, "-n 2", `echo $VADER_JOB`), startJob(t, "-n 2", `echo $VADER_JOB`)
	if x, y := a.lines(2), b.lines(2); x[0] != x[1] || x[0] == y[0] {
		t.Errorf("jobs are named %q and %q", x, y)
	}
	a.finish(0, "")
	b.finish(0, "")
}

func TestRunStopsAtTheFirstFailure(t *testing.T) {
	startJob(t, "-n 3", `[ $VADER_RANK = 1 ] && exit 7; exec sleep 600`).finish(7, "rank 1 exited with status 7")
	startJob(t, "-n 3", `[ $VADER_RANK = 2 ] && kill -KILL $$; exec sleep 600`).finish(137, "rank 2 was ended by signal 9")
}

func TestRunPassesSignalsOn(t *testing.T) {
	j := startJob(t, "-n 2 --grace 10m",
		`trap "echo usr1" USR1; trap "echo term; exit 0" TERM; (trap "" USR1 TERM; echo up; exec sleep 600) & while :; do wait; done`)
	j.expect("up", "up")
	j.send(syscall.SIGUSR1)
	j.expect("usr1", "usr1")
	j.send(syscall.SIGTERM)
	j.expect("term", "term")
	j.finish(0, "")
}

func TestRunKillsRanksThatWillNotStop(t *testing.T) {
	j := startJob(t, "-n 2 --grace 10ms", `trap "" TERM; echo up; sleep 600`)
	j.expect("up", "up")
	j.send(syscall.SIGTERM)
	j.finish(137, "signal 9")
}

func TestRunLeavesNoOrphan(t *testing.T) {
	// Each rank has a grandchild in another session, which prints the supervisor's pid.
	daemon := testenv.Need(t, "setsid") + ` sh -c "sleep 600 & echo $PPID; wait"`
	t.Run("ranks exit", func(t *testing.T) {
		j := startJob(t, "-n 2", `(`+daemon+` &) | head -n 1`)
		j.lines(2)
		j.finish(0, "")
	})
	t.Run("command killed", func(t *testing.T) {
		j := startJob(t, "-n 2", daemon+` & wait`)
		j.lines(2)
		j.send(syscall.SIGKILL)
		j.finish(-1, "")
	})
	t.Run("supervisor killed", func(t *testing.T) {
		j := startJob(t, "-n 2", daemon+` & wait`)
		pid, err := strconv.Atoi(j.lines(2)[0])
		if err != nil || pid <= 1 || syscall.Kill(pid, syscall.SIGKILL) != nil {
			t.Fatalf("cannot kill the supervisor, %d: %v", pid, err)
		}
		j.finish(137, "supervisor")
	})
}

func TestRunBindsRanks(t *testing.T) {
	cpus, err := affinity.Get()
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for rank, cpu := range cpus {
		want = append(want, fmt.Sprintf("%d Cpus_allowed_list: %d", rank, cpu))
	}
	slices.Sort(want)
	j := startJob(t, fmt.Sprintf("--bind -n %d", len(cpus)), `echo $VADER_RANK $(grep Cpus_allowed_list /proc/self/status)`)
	j.expect(want...)
	j.finish(0, "")
}

func TestRunRefusesBadCommandLines(t *testing.T) {
	startRun(t, "true").finish(1, "needs -n")
	startRun(t, "-n", "-2", "true").finish(1, "needs -n")
	startRun(t, "-n", "2").finish(1, "needs a program")
	startRun(t, "-n", "2", "--grace", "-1s", "true").finish(1, "--grace")
	startRun(t, "-n", "2", "./absent").finish(127, "absent")
	startRun(t, "-n", "2", t.TempDir()).finish(126, "directory")
}
