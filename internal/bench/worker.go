package bench

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
)

// A worker reads a setup and replies with its address, or once it has dialled.
// It then reads trials and replies with their results, until its input ends.

type setup struct {
	Variant
	Rank    int
	Clients int
	Host    string // to listen on, if rank 1 is on another host
	Remote  bool
	Addr    string // to dial
	Secret  string // random, for this contender alone
	Offset  int
	Verify  bool
	Process processSetup
}

// processSetup is the part of a setup that the worker's own host decides.
type processSetup struct {
	CPU     int // negative for any
	Procs   int
	Floor   bool // floorDescriptor is open
	Profile string
}

type reply struct {
	Err    string
	Addr   string
	Route  string // what the connection turned out to use
	Result Result
}

// floorDescriptor is the first of exec.Cmd.ExtraFiles.
const floorDescriptor = 3

func (s setup) overTCP() bool { return s.Transport == "tcp" || s.Remote }

func (s setup) tcpAddress() string {
	if !s.Remote {
		return "127.0.0.1:0"
	}
	return net.JoinHostPort(s.Host, "0")
}

func (s setup) vaderAddress() string {
	if s.overTCP() {
		return "tcp://" + s.tcpAddress()
	}
	return ""
}

// Work makes this process a worker, on its standard input and output. It is
// what [Options.Command] must run. A failure of the benchmark goes to the
// coordinator, and only a failure to reach it is returned.
func Work(ctx context.Context) error {
	// The variant alone says how TCP is secured.
	if err := errors.Join(os.Unsetenv("VADER_SECRET"), os.Unsetenv("VADER_PLAINTEXT")); err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE)
	return obey(ctx, os.Stdin, os.Stdout, func(ctx context.Context, order setup, trials <-chan Trial, replies *gob.Encoder) error {
		side := &Side{Ctx: ctx, Rank: order.Rank, setup: order, targets: map[Cell]*target{}}
		err := side.serve(trials, replies)
		if err != nil && ctx.Err() == nil { // before closing, which fails the other ranks
			err = replies.Encode(reply{Err: err.Error()})
		}
		side.close()
		if errors.Is(err, syscall.EPIPE) { // a coordinator that cancels stops reading
			return nil
		}
		return err
	})
}

// obey decodes a coordinator's orders for serve, and ends serve's context with
// them, so that no worker outlives its coordinator.
func obey(ctx context.Context, in io.Reader, out io.Writer, serve func(context.Context, setup, <-chan Trial, *gob.Encoder) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	orders := gob.NewDecoder(in)
	var order setup
	if err := orders.Decode(&order); err != nil {
		return fmt.Errorf("reading the benchmark's setup: %w", err)
	}
	trials := make(chan Trial, 1)
	go func() {
		defer cancel()
		for {
			var trial Trial
			if orders.Decode(&trial) != nil {
				return
			}
			select {
			case trials <- trial:
			case <-ctx.Done():
				return
			}
		}
	}()
	if err := serve(ctx, order, trials, gob.NewEncoder(out)); ctx.Err() == nil {
		return err
	}
	return nil
}

// eachTrial answers trials until the context ends.
func eachTrial(ctx context.Context, trials <-chan Trial, replies *gob.Encoder, run func(Trial) (Result, error)) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case trial := <-trials:
			result, err := run(trial)
			if err != nil {
				return err
			}
			if err := replies.Encode(reply{Result: result}); err != nil {
				return err
			}
		}
	}
}

func (s *Side) serve(trials <-chan Trial, replies *gob.Encoder) error {
	if err := s.takeProcess(); err != nil {
		return err
	}
	if err := s.start(replies); err != nil {
		return err
	}
	return eachTrial(s.Ctx, trials, replies, s.run)
}

func (s *Side) start(replies *gob.Encoder) (err error) {
	if s.setup.Verify {
		s.depth = eachByte
	}
	if s.network, err = s.openNetwork(); err != nil {
		return err
	}
	if s.Rank != listenerRank {
		if err := s.join(); err != nil {
			return err
		}
		return replies.Encode(reply{Route: s.route()})
	}
	addr, err := s.network.listen()
	if err != nil {
		return err
	}
	if err := replies.Encode(reply{Addr: addr}); err != nil {
		return err
	}
	return s.join()
}

func (s *Side) route() string {
	if s.Peer == nil {
		return ""
	}
	info := s.Peer.Info()
	route := info.Transport
	if info.Fallback != "" {
		route += " (" + info.Fallback + ")"
	}
	return route + ", with " + info.SingleCopy + " for registered memory"
}

// takeProcess binds the whole process to its CPU, as mpirun binds a rank.
func (s *Side) takeProcess() (err error) {
	process := s.setup.Process
	if process.Procs == 0 {
		process.Procs = runtime.GOMAXPROCS(0)
	}
	runtime.GOMAXPROCS(process.Procs) // unless it is set, it follows the binding down to 1
	if process.CPU >= 0 {
		if err := bindProcess(process.CPU); err != nil {
			return err
		}
	}
	if process.Floor {
		if s.floor, err = mapFloor(os.NewFile(floorDescriptor, "floor")); err != nil {
			return err
		}
	}
	if process.Profile == "" {
		return nil
	}
	file, err := os.Create(process.Profile)
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return errors.Join(err, file.Close())
	}
	s.OnClose(func() error { pprof.StopCPUProfile(); return file.Close() })
	return nil
}
