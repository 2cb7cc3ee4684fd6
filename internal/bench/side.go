package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/vaderipc/vader"
)

// Any further ranks dial the listener as rank 0 does.
const (
	timerRank    = 0
	listenerRank = 1
)

// The slots of a side's buffers.
const (
	inSlot = iota
	outSlot
	numSlots = outSlot + senderGoroutines
)

// A Side is one process's part in a contender.
type Side struct {
	Ctx      context.Context // cancellable
	Rank     int             // rank 0 dials and keeps the time; rank 1 listens
	Endpoint *vader.Endpoint // nil on a bare socket
	Peer     *vader.Peer     // likewise

	setup    setup
	network  network
	channels []channel // to each dialer, or to the listener
	channel  channel   // the first of them
	floor    *floorLines
	depth    depth
	stamp    uint64 // of the next message, the same on every rank
	buffers  [numSlots][]byte
	note     [2][wordSize]byte // in and out, for greetings and signals
	targets  map[Cell]*target
	closers  []func() error

	// Of the current trial:
	cell      Cell
	samples   []time.Duration
	resident  int64
	temporary []channel
}

// In returns the side's buffer for receiving.
func (s *Side) In(size int) []byte { return s.buffer(inSlot, size) }

// Out returns the side's buffer for sending.
func (s *Side) Out(size int) []byte { return s.buffer(outSlot, size) }

// OnClose arranges a call for when the contender closes; the last comes first.
func (s *Side) OnClose(f func() error) { s.closers = append(s.closers, f) }

func (s *Side) buffer(slot, size int) []byte {
	if len(s.buffers[slot]) < size {
		s.buffers[slot] = newBuffer(size, s.setup.Offset)
	}
	return s.buffers[slot][:size]
}

func (s *Side) next(depth depth) content {
	s.stamp++
	return content{depth, s.stamp - 1}
}

// signal sends a word to every process that this one is connected to.
func (s *Side) signal() error {
	for _, ch := range s.channels {
		if err := ch.send(s.note[outSlot][:], content{depth: untouched}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Side) awaitSignal() error {
	return s.channel.recv(s.note[inSlot][:], content{depth: untouched})
}

// connect makes a connection and one round trip on it.
func (s *Side) connect() (ch channel, err error) {
	turn := ask
	if s.Rank == listenerRank {
		turn = answer
		ch, err = s.network.accept()
	} else {
		ch, err = s.network.dial(s.setup.Addr)
	}
	if err != nil {
		return nil, err
	}
	if err := turn(ch, s.note[inSlot][:], s.note[outSlot][:], content{stamp: 1}); err != nil {
		return nil, errors.Join(err, ch.Close())
	}
	return ch, nil
}

// join makes the connections that last, and whatever load the variant asks for.
func (s *Side) join() error {
	partners := 1
	if s.Rank == listenerRank {
		partners = s.setup.Clients
	}
	for i := range partners + s.setup.IdlePeers {
		ch, err := s.connect()
		if err != nil {
			return err
		}
		s.OnClose(ch.Close)
		if i >= partners {
			continue
		}
		if plain, ok := ch.(*peerChannel); ok {
			s.Peer, ch = plain.peer, s.setup.Calls.channel(plain)
		}
		s.channels = append(s.channels, ch)
	}
	s.channel = s.channels[0]
	if s.setup.QueuedTags == 0 {
		return nil
	}
	return s.queueOtherTags()
}

// queueOtherTags has the ends take turns, since a send may wait for a peer
// that is not receiving.
func (s *Side) queueOtherTags() error {
	send := func() error {
		for i := range s.setup.QueuedTags {
			if err := s.Peer.Send(s.Ctx, firstOtherTag+vader.Tag(i), s.note[outSlot][:]); err != nil {
				return err
			}
		}
		return s.signal()
	}
	first, second := send, s.awaitSignal
	if s.Rank == listenerRank {
		first, second = second, first
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

// close ignores errors: the other processes are leaving at the same time.
func (s *Side) close() {
	for _, f := range slices.Backward(s.closers) {
		_ = f()
	}
}

func (s *Side) run(trial Trial) (Result, error) {
	workload, err := FindWorkload(trial.Workload)
	if err != nil {
		return Result{}, err
	}
	if trial.Size < 0 || trial.Size > MaxSize || trial.WarmUp < 0 || trial.Iterations < 1 ||
		max(trial.WarmUp, trial.Iterations) > maxIterations || !s.setup.Supports(trial.Cell) {
		return Result{}, fmt.Errorf("cannot run %+v", trial)
	}
	s.cell, s.resident = trial.Cell, 0
	defer s.closeTemporary()
	loop, err := workload.Prepare(s, trial.Size)
	if err != nil {
		return Result{}, err
	}
	if s.Rank == timerRank && workload.Sampled {
		s.samples = slices.Grow(s.samples[:0], max(trial.WarmUp, trial.Iterations))
		clear(s.samples[:cap(s.samples)]) // takes the page faults now
	}
	result, err := s.time(loop, trial)
	if s.Rank == timerRank && workload.Sampled {
		result.Samples = s.samples
	}
	result.Resident = s.resident
	return result, err
}

func (s *Side) time(loop Loop, trial Trial) (result Result, err error) {
	allocated := allocations()
	result.Floors[0] = s.measureFloor()
	if trial.WarmUp > 0 {
		if err := loop(trial.WarmUp); err != nil {
			return result, err
		}
	}
	s.samples = s.samples[:0]
	cpu, start := cpuTime(), time.Now()
	if err := loop(trial.Iterations); err != nil {
		return result, err
	}
	result.Elapsed = time.Since(start)
	result.CPU = cpuTime() - cpu
	result.Floors[1] = s.measureFloor()
	result.Allocations = allocations() - allocated
	return result, s.Ctx.Err()
}

func (s *Side) measureFloor() float64 {
	switch {
	case s.floor == nil:
	case s.Rank == timerRank:
		return s.floor.measure(s.Ctx)
	case s.Rank == listenerRank:
		s.floor.answer(s.Ctx)
	}
	return 0
}

func (s *Side) closeTemporary() {
	for _, ch := range s.temporary {
		_ = ch.Close() // the other end may have closed first
	}
	s.temporary = nil
}

func allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
