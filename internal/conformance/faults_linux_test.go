package conformance_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/internal/usage"
)

// long says that the tests run at full size. It is a variable of the
// environment so that child processes see it too.
var long = os.Getenv("TEST_LONG") != ""

func sized[T int | time.Duration](quick, full T) T {
	if long {
		return full
	}
	return quick
}

// sharedMemory returns a suite that runs its cases between two processes, with the defaults.
func sharedMemory(role string, cases ...conformance.Case) conformance.Suite {
	suite := conformance.Suite{Role: role, Cases: cases, Setups: []conformance.Setup{{
		Name: "shm", Transport: "shm", Offers: conformance.Processes | conformance.Stopping | conformance.Death,
	}}}
	roles[role] = suite.Serve
	return suite
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, cfg vader.Config) (*vader.Endpoint, *vader.Listener) {
	t.Helper()
	endpoint, err := vader.Open(cfg)
	check(t, err)
	t.Cleanup(func() { _ = endpoint.Close() })
	listener, err := endpoint.Listen("")
	check(t, err)
	return endpoint, listener
}

var faults = sharedMemory("faults",
	conformance.Case{Name: "NoWakeUpIsLost", Tune: neverSpin, A: pingAtOddMoments, B: echo},
	conformance.Case{Name: "LongPauseLosesNothing", Tune: shortTimeouts, A: sendAcrossPause, B: echo},
	conformance.Case{Name: "PositionsWrap", A: sendPastFourGibibytes, B: receiveUntilClosed},
)

func TestFaults(t *testing.T) { faults.Run(t) }

func neverSpin(cfg *vader.Config) { cfg.Spin = vader.Off }

func shortTimeouts(cfg *vader.Config) {
	cfg.CloseTimeout, cfg.PeerTimeout = time.Second, time.Second
}

func echoOn(e *conformance.End, peer *vader.Peer) {
	for buf := make([]byte, 1<<20); ; {
		status, err := peer.Recv(e.Ctx, vader.AnyTag, buf)
		if err != nil {
			e.Want(err, io.EOF)
			return
		}
		e.Check(peer.Send(e.Ctx, status.Tag, buf[:status.Len]))
	}
}

func echo(e *conformance.End) { echoOn(e, e.Peer) }

// bounce checks one round trip to an echo.
func bounce(e *conformance.End, peer *vader.Peer, seed, size int) {
	data := pattern.New(uint64(seed), size)
	e.Check(peer.Send(e.Ctx, 1, data))
	clear(data)
	_, err := peer.Recv(e.Ctx, 1, data)
	e.Check(err)
	e.Check(pattern.Check(data, uint64(seed)))
}

// pingAtOddMoments polls for each answer, so that its next send falls while the
// echo is on its way to sleep. A lost wake-up hangs it.
func pingAtOddMoments(e *conformance.End) {
	for round := range sized(10_000, 1_000_000) {
		for start := time.Now(); time.Since(start) < time.Duration(round%50)*40; {
			continue
		}
		e.Check(e.Peer.Send(e.Ctx, 1, nil))
		_, err := e.Peer.TryRecv(1, nil)
		for start := time.Now(); err != nil && time.Since(start) < 10*time.Microsecond; {
			_, err = e.Peer.TryRecv(1, nil)
		}
		if err != nil {
			_, err = e.Peer.Recv(e.Ctx, 1, nil)
		}
		e.Check(err)
	}
	e.Check(e.Peer.Close())
}

func sendAcrossPause(e *conformance.End) {
	var wait func()
	e.WhileStopped(func() {
		wait = e.Go(func() {
			for size := 1; size <= 1<<20; size *= 4 {
				bounce(e, e.Peer, size, size)
			}
		})
		time.Sleep(sized(50*time.Millisecond, 6*time.Second))
	})
	wait()
	e.Check(e.Peer.Close())
}

// sendPastFourGibibytes leaves fragments uncollected while small messages take
// the ring's position half way round, and then all the way.
func sendPastFourGibibytes(e *conformance.End) {
	data := make([]byte, 32<<10)
	for range 3 {
		for range 100 {
			e.Check(e.Peer.Send(e.Ctx, 1, data))
		}
		for range sized(1000, 2<<20) {
			e.Check(e.Peer.Send(e.Ctx, 1, data[:1024]))
		}
	}
	e.Check(e.Peer.Close())
}

func receiveUntilClosed(e *conformance.End) {
	buf := make([]byte, 32<<10)
	for range 3 * (100 + sized(1000, 2<<20)) {
		_, err := e.Peer.Recv(e.Ctx, 1, buf)
		e.Check(err)
	}
	_, err := e.Peer.Recv(e.Ctx, 1, buf)
	e.Want(err, io.EOF)
}

// withoutDevShm sends every size by every call, in mount namespaces that have no /dev/shm.
var withoutDevShm = conformance.Suite{Role: "without /dev/shm", Cases: conformance.Messages()[:1], Setups: []conformance.Setup{{
	Name: "shm", Transport: "shm", Offers: conformance.Processes,
	Require: func(t *testing.T) {
		testenv.SkipIfEmulated(t, "clone's namespace flags")
		probe := exec.Command(testenv.Need(t, "true"))
		isolate("", probe)
		testenv.NeedThat(t, probe.Run() == nil, "user and mount namespaces")
	},
	Command: isolate,
	Configure: func(e *conformance.End, _ *vader.Config) {
		e.Check(unix.Mount("none", "/dev", "tmpfs", unix.MS_RDONLY, ""))
	},
}}}

func isolate(_ conformance.Side, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS, // its mounts cannot reach the parent's namespace
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}

func TestWithoutDevShm(t *testing.T) { withoutDevShm.Run(t) }

func init() {
	roles[withoutDevShm.Role] = withoutDevShm.Serve
	roles["doomed"] = serveUntilKilled
}

// serveUntilKilled listens, says so, and sends messages of every protocol.
func serveUntilKilled(args []string) error {
	ctx := context.Background()
	endpoint, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	listener, err := endpoint.Listen(args[0])
	if err != nil {
		return err
	}
	fmt.Println("listening")
	peer, err := listener.Accept(ctx)
	for i := 0; err == nil; i++ {
		err = peer.Send(ctx, 1, pattern.New(uint64(i), 1<<(i%20)))
	}
	return err
}

func TestKilledListenerLeavesNothingBehind(t *testing.T) {
	endpoint, _ := open(t, vader.Config{})
	before, buf := usage.Now(), make([]byte, 1<<20)
	for _, address := range []string{fmt.Sprint("doomed-", os.Getpid()), t.TempDir() + "/s"} {
		for round := range sized(6, 100) {
			cmd := testenv.Command("doomed", address)
			cmd.Stderr = os.Stderr
			ready, err := cmd.StdoutPipe()
			check(t, err)
			check(t, cmd.Start())
			_, err = bufio.NewReader(ready).ReadString('\n')
			check(t, err)
			time.AfterFunc(rand.N(50*time.Microsecond<<(round%8)), func() { _ = cmd.Process.Kill() })
			if peer, err := endpoint.Dial(t.Context(), address); err == nil { // or it died first
				for i := 0; ; i++ {
					status, err := endpoint.Recv(t.Context(), 1, buf)
					if errors.Is(err, vader.ErrPeerLost) && status.Peer == peer {
						break // with no Close: a drained peer frees itself
					}
					check(t, err)
					check(t, pattern.Check(buf[:1<<(i%20)], uint64(i)))
				}
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != -1 {
				t.Fatalf("the listener ended by itself: %v", err)
			}
		}
	}
	check(t, before.Regained(time.Minute))
}

// The race detector would report the plain variable if a message were no
// ordering, since it is blind to the atomics in mapped memory.
func TestRaceDetectorSeesSendBeforeReceive(t *testing.T) {
	endpoint, listener := open(t, vader.Config{})
	dialed, err := endpoint.Dial(t.Context(), listener.Addr())
	check(t, err)
	accepted, err := listener.Accept(t.Context())
	check(t, err)
	written := make([]int, 200)
	go func() {
		for i := range written {
			written[i] = i + 1
			if err := dialed.Send(t.Context(), 1, make([]byte, 1<<(i%18))); err != nil {
				return
			}
		}
	}()
	buf := make([]byte, 1<<18)
	for i := range written {
		_, err := accepted.Recv(t.Context(), 1, buf)
		if check(t, err); written[i] != i+1 {
			t.Fatalf("message %d arrived before what was written ahead of it", i)
		}
	}
}
