package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/testenv"
)

var quiet = sharedMemory("quiet",
	conformance.Case{Name: "IdleAfterTraffic", Tune: countLogLines, A: idleAfterTraffic, B: echo},
	conformance.Case{Name: "WaitingLeavesTheOnlyThreadFree", Tune: longSpin, A: echoTCPBesideWaiters, B: echo},
)

func TestQuiet(t *testing.T) { quiet.Run(t) }

type lineCounter struct{ atomic.Int32 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

var logged lineCounter

func countLogLines(cfg *vader.Config) {
	cfg.Logger = slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func resources() (switches int64, cpu time.Duration) {
	var used unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &used)                                    // cannot fail
	return int64(used.Nvcsw), time.Duration(used.Utime.Nano() + used.Stime.Nano()) //nolint:unconvert // 32 bits on 386
}

// idleAfterTraffic waits for a spell in which the process, with receives
// waiting, neither runs nor is woken.
func idleAfterTraffic(e *conformance.End) {
	for i := range 200 {
		bounce(e, e.Peer, i, 1<<(i%20))
	}
	logged.Store(0) // the traffic may have warned that CMA is refused here
	waiting := e.Go(func() {
		e.Parallel(2, func(i int) {
			receive := e.Peer.Recv
			if i == 1 {
				receive = e.Endpoint.Recv
			}
			_, err := receive(e.Ctx, 2, nil)
			e.Check(err)
		})
	})
	e.Until("the process is idle", func() bool {
		switches, cpu := resources()
		spell := unix.NsecToTimespec(int64(sized(300*time.Millisecond, 5*time.Second)))
		interrupted := unix.Nanosleep(&spell, nil) != nil
		laterSwitches, laterCPU := resources()
		// Going to sleep costs a few switches among the runtime's own threads.
		return !interrupted && laterSwitches-switches <= 8 && laterCPU-cpu < 5*time.Millisecond
	})
	for range 2 {
		e.Check(e.Peer.Send(e.Ctx, 2, nil))
	}
	waiting()
	if lines := logged.Load(); lines > 0 {
		e.Fatalf("%d lines were logged", lines)
	}
	e.Check(e.Peer.Close())
}

func longSpin(cfg *vader.Config) { cfg.Spin = 10 * time.Millisecond }

// checkCheap fails if each operation cost a good part of one long spin.
func checkCheap(spent time.Duration, operations int) error {
	if each := spent / time.Duration(operations); each > 2*time.Millisecond {
		return fmt.Errorf("each round took %v of CPU time", each)
	}
	return nil
}

// echoTCPBesideWaiters needs the runtime's poller, which a spinning receive would starve.
func echoTCPBesideWaiters(e *conformance.End) {
	runtime.GOMAXPROCS(1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Check(err)
	client, err := net.Dial("tcp", listener.Addr().String())
	e.Check(err)
	server, err := listener.Accept()
	e.Check(err)
	e.Go(func() { _, _ = io.Copy(server, server) })
	e.Go(func() {
		_, err := e.Peer.Recv(e.Ctx, 2, nil)
		e.Want(err, net.ErrClosed)
	})
	defer func() { _, _ = client.Close(), e.Peer.Close() }()
	const rounds = 200
	_, before := resources()
	for i := range rounds {
		bounce(e, e.Peer, i, 8)
		_, err := client.Write([]byte{1})
		e.Check(err)
		_, err = client.Read(make([]byte, 1))
		e.Check(err)
	}
	_, after := resources()
	e.Check(checkCheap(after-before, rounds))
}

const crowdedProcesses, crowdedLaps = 8, 300

func init() { roles["crowded"] = passToken }

// A process that spun while the next one needed the core would spend a whole spin on each lap.
func TestEightProcessesShareOneCore(t *testing.T) {
	var cores unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &cores))
	core := 0
	for !cores.IsSet(core) {
		core++
	}
	var started []*exec.Cmd
	for place := range crowdedProcesses {
		cmd := testenv.Command("crowded", strconv.Itoa(place), strconv.Itoa(core), fmt.Sprint("crowded-", os.Getpid()))
		cmd.Stderr = os.Stderr
		check(t, cmd.Start())
		started = append(started, cmd)
	}
	for _, cmd := range started {
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	}
}

// confine moves every thread to one core. The runtime still believes in the
// others, as it does when other programs have taken them.
func confine(core int) error {
	var only unix.CPUSet
	only.Set(core)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		err = errors.Join(err, unix.SchedSetaffinity(id, &only))
	}
	return err
}

// passToken is one process in a circle.
func passToken(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	place, _ := strconv.Atoi(args[0])
	core, _ := strconv.Atoi(args[1])
	var cfg vader.Config
	longSpin(&cfg)
	endpoint, err := vader.Open(cfg)
	if err != nil {
		return err
	}
	listener, err := endpoint.Listen(fmt.Sprint(args[2], "-", place))
	if err = errors.Join(err, confine(core)); err != nil {
		return err
	}
	var next *vader.Peer
	for err = vader.ErrNoListener; errors.Is(err, vader.ErrNoListener); time.Sleep(time.Millisecond) {
		next, err = endpoint.Dial(ctx, fmt.Sprint(args[2], "-", (place+1)%crowdedProcesses))
	}
	previous, acceptErr := listener.Accept(ctx)
	if err = errors.Join(err, acceptErr); err == nil && place == 0 {
		err = next.Send(ctx, 1, nil)
	}
	_, before := resources()
	for lap := 1; lap <= crowdedLaps && err == nil; lap++ {
		if _, err = previous.Recv(ctx, 1, nil); err == nil && (place > 0 || lap < crowdedLaps) {
			err = next.Send(ctx, 1, nil)
		}
	}
	_, after := resources()
	return errors.Join(err, checkCheap(after-before, crowdedLaps), endpoint.Close())
}
