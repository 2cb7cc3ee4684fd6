// Package stress runs worker processes that use every operation on each other
// and check every byte, while their supervisor kills and stops them at random.
package stress

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/vaderipc/vader/internal/usage"
)

// patience is how long a conversation, or a worker's silence, may last before it counts as a hang.
const patience = time.Minute

// Options describes a run.
type Options struct {
	Duration  time.Duration
	Processes int           // at least 2; the first is never killed, so that its leaks add up
	KillEvery time.Duration // mean time between SIGKILLs; 0 for none
	StopEvery time.Duration // mean time between SIGSTOPs; 0 for none
	MaxSize   int           // of a message, put or get
	TCP       bool          // connect over loopback TCP
	Interval  time.Duration // between calls to Progress
	Progress  func(Progress)
	// Worker returns a command that calls [Work] on its standard input and output.
	Worker func() *exec.Cmd
}

// Counts is work that was done and found right.
type Counts struct {
	Conversations, Messages, Bytes, OneSided, Cancelled uint64
}

func (c *Counts) add(more Counts) {
	c.Conversations += more.Conversations
	c.Messages += more.Messages
	c.Bytes += more.Bytes
	c.OneSided += more.OneSided
	c.Cancelled += more.Cancelled
}

// Progress is the state of a run so far.
type Progress struct {
	Elapsed time.Duration
	Counts
	Kills, Stops int
	Survivor     Holdings // of the worker that is never killed
}

// Holdings is what a worker holds now and, once the run is over, what it held
// at rest before its first connection and after its last.
type Holdings struct{ Usage, Before, After usage.Sample }

// An identity tells a worker from those that held its place before it.
type identity int64

// A brief is the first thing that a worker reads.
type brief struct {
	ID              identity
	Address, Secret string
	MaxSize         int
}

// A contact is a worker that listens.
type contact struct {
	ID      identity
	Address string
}

// An order is each later thing that a worker reads. It exits when they end.
type order struct {
	Contacts []contact
	Finish   bool // start no more conversations
}

// A report is what a worker writes.
type report struct {
	Address string
	Counts  Counts // since its last report
	Holdings
	Losses   []loss
	Finished bool
}

// A loss is an error that only the death of a worker excuses.
type loss struct {
	ID    identity
	Cause string
}

// A process is a worker as its supervisor sees it.
type process struct {
	contact
	place    int
	cmd      *exec.Cmd
	orders   io.WriteCloser
	heard    time.Time
	finished bool
}

// An event is a worker's report or, with none, its exit.
type event struct {
	from   *process
	report *report
	exit   error
}

type supervisor struct {
	Options
	name, secret string
	processes    []*process // by place; nil once exited for good
	events       chan event
	running      int
	killed       []bool // by identity
	atLastKill   uint64 // conversations
	finishing    bool
	progress     Progress
}

// Run runs workers until the duration is over or ctx ends. It returns the
// first fault found, and leaves no process behind.
func Run(ctx context.Context, o Options) (Progress, error) {
	s := &supervisor{
		Options: o, name: fmt.Sprintf("stress-%x", rand.Uint64()), secret: cryptorand.Text(),
		processes: make([]*process, o.Processes), events: make(chan event),
	}
	defer s.abandon()
	began := time.Now()
	for place := range s.processes {
		if err := s.start(place); err != nil {
			return s.progress, err
		}
	}
	err := s.supervise(ctx, began)
	s.progress.Elapsed = time.Since(began)
	return s.progress, err
}

func (s *supervisor) supervise(ctx context.Context, began time.Time) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Duration)
	defer cancel()
	over, kill, stop := ctx.Done(), about(s.KillEvery), about(s.StopEvery)
	progress, roll := time.Tick(s.Interval), time.Tick(time.Second)
	for s.running > 0 && err == nil {
		select {
		case e := <-s.events:
			err = s.handle(e)
		case <-kill:
			s.kill(s.processes[1+rand.IntN(s.Processes-1)])
			kill = about(s.KillEvery)
		case <-stop:
			s.stop(s.processes[rand.IntN(s.Processes)])
			stop = about(s.StopEvery)
		case <-progress:
			s.progress.Elapsed = time.Since(began)
			s.Progress(s.progress)
		case <-roll:
			err = s.callRoll()
		case <-over:
			over, kill, stop, progress, s.finishing = nil, nil, nil, nil, true
			s.broadcast()
		}
	}
	return err
}

// about fires once, after a random time with the given mean, or never for 0.
func about(mean time.Duration) <-chan time.Time {
	if mean == 0 {
		return nil
	}
	return time.After(rand.N(2 * mean))
}

func (s *supervisor) start(place int) error {
	p := &process{place: place, cmd: s.Worker(), heard: time.Now()}
	p.ID, s.killed = identity(len(s.killed)), append(s.killed, false)
	stderr := new(strings.Builder)
	p.cmd.Stderr = stderr
	var inErr error
	p.orders, inErr = p.cmd.StdinPipe()
	reports, outErr := p.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, p.cmd.Start()); err != nil {
		return err
	}
	s.processes[place] = p
	s.running++
	go func() {
		for decoder := json.NewDecoder(reports); ; {
			r := new(report)
			if decoder.Decode(r) != nil {
				break
			}
			s.events <- event{from: p, report: r}
		}
		err := p.cmd.Wait()
		if err != nil {
			err = fmt.Errorf("worker %d: %w\n%s", p.ID, err, stderr)
		}
		s.events <- event{from: p, exit: err}
	}()
	b := brief{ID: p.ID, Address: fmt.Sprint(s.name, "-", place), MaxSize: s.MaxSize}
	if s.TCP {
		b.Address, b.Secret = "tcp://127.0.0.1:0", s.secret
	}
	_ = json.NewEncoder(p.orders).Encode(b) // a worker's exit comes as an event
	return nil
}

func (s *supervisor) handle(e event) error {
	p := e.from
	if e.report != nil {
		return s.hear(p, e.report)
	}
	s.running--
	s.processes[p.place] = nil
	switch {
	case s.killed[p.ID] && p.cmd.ProcessState.ExitCode() == killedStatus:
		return s.start(p.place) // on the address that the dead one had
	case e.exit == nil && !p.finished:
		return fmt.Errorf("worker %d left early", p.ID)
	}
	return e.exit
}

func (s *supervisor) hear(p *process, r *report) error {
	for _, l := range r.Losses {
		if !s.killed[l.ID] {
			return fmt.Errorf("worker %d lost worker %d, which was not killed: %s", p.ID, l.ID, l.Cause)
		}
	}
	s.progress.add(r.Counts)
	if p.place == 0 {
		s.progress.Survivor = r.Holdings
	}
	p.heard, p.finished = time.Now(), r.Finished && !s.killed[p.ID]
	if p.Address == "" {
		p.Address = r.Address
		s.broadcast()
	}
	if !slices.ContainsFunc(s.processes, func(p *process) bool { return p == nil || !p.finished }) {
		for _, p := range s.processes {
			_ = p.orders.Close()
		}
	}
	return nil
}

func (s *supervisor) living() []*process {
	return slices.DeleteFunc(slices.Clone(s.processes), func(p *process) bool { return p == nil })
}

func (s *supervisor) broadcast() {
	o := order{Finish: s.finishing}
	for _, p := range s.living() {
		if p.Address != "" {
			o.Contacts = append(o.Contacts, p.contact)
		}
	}
	for _, p := range s.living() {
		_ = json.NewEncoder(p.orders).Encode(o)
	}
}

// kill lets a conversation finish between kills. On a slow machine none might.
func (s *supervisor) kill(p *process) {
	if p != nil && p.Address != "" && !s.killed[p.ID] && s.progress.Conversations > s.atLastKill {
		s.killed[p.ID], s.atLastKill = true, s.progress.Conversations
		s.progress.Kills++
		_ = p.cmd.Process.Kill()
	}
}

func (s *supervisor) stop(p *process) {
	const longest = 300 * time.Millisecond
	if p != nil && pause(p.cmd.Process, rand.N(longest)) {
		s.progress.Stops++
	}
}

func (s *supervisor) callRoll() error {
	for _, p := range s.living() {
		if time.Since(p.heard) > 2*patience {
			return fmt.Errorf("worker %d hangs: it has said nothing for %v", p.ID, 2*patience)
		}
	}
	return nil
}

func (s *supervisor) abandon() {
	for _, p := range s.living() {
		_ = p.cmd.Process.Kill()
	}
	for s.running > 0 {
		if e := <-s.events; e.report == nil {
			s.running--
		}
	}
}
