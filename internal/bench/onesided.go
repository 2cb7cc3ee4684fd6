package bench

import (
	"fmt"

	"github.com/vaderipc/vader"
)

// memory is where a region's bytes come from.
type memory uint8

const (
	allocated memory = iota
	heap
)

// A target is a region of the listener's, as one process sees it.
type target struct {
	region *vader.Region // on the listener
	window *vader.Window // on rank 0
	count  uint64        // what the atomics have left in the first word
}

// oneSided makes a workload from an operation on a target, which it keeps from
// trial to trial.
func oneSided(from memory, operation func(s *Side, t *target, size int) Loop) func(*Side, int) (Loop, error) {
	return func(s *Side, size int) (Loop, error) {
		t := s.targets[s.cell]
		if t == nil {
			t = new(target)
			open := t.attach
			if s.Rank == listenerRank {
				open = func(s *Side) error { return t.expose(s, from, max(size, wordSize)) }
			}
			if err := open(s); err != nil {
				return nil, err
			}
			s.targets[s.cell] = t
		}
		return operation(s, t, size), nil
	}
}

func (t *target) expose(s *Side, from memory, size int) (err error) {
	if from == heap {
		t.region, err = s.Endpoint.Register(newBuffer(size, 0), vader.ReadWrite)
	} else {
		t.region, err = s.Endpoint.Alloc(size, vader.ReadWrite)
	}
	if err != nil {
		return err
	}
	s.OnClose(t.region.Close)
	clear(t.region.Bytes())
	key := t.region.Key()
	return s.Peer.Send(s.Ctx, keyTag, key[:])
}

func (t *target) attach(s *Side) error {
	var key vader.Key
	_, err := s.Peer.Recv(s.Ctx, keyTag, key[:])
	if err != nil {
		return err
	}
	if t.window, err = s.Peer.Attach(s.Ctx, key); err == nil {
		s.OnClose(t.window.Close)
	}
	return err
}

func put(s *Side, t *target, size int) Loop {
	ctx, window, out := s.Ctx, t.window, s.Out(size)
	if s.depth == eachByte {
		return s.inTurns(timerRank,
			func(c content) error { c.write(out); return window.Put(ctx, 0, out) },
			func(c content) error { return c.check(t.region.Bytes()[:size], size) })
	}
	return s.alone(func(n int) error {
		for range n {
			if err := window.Put(ctx, 0, out); err != nil {
				return err
			}
		}
		return nil
	})
}

func get(s *Side, t *target, size int) Loop {
	ctx, window, in := s.Ctx, t.window, s.In(size)
	if s.depth == eachByte {
		return s.inTurns(listenerRank,
			func(c content) error { c.write(t.region.Bytes()[:size]); return nil },
			func(c content) error {
				if err := window.Get(ctx, 0, in); err != nil {
					return err
				}
				return c.check(in, size)
			})
	}
	return s.alone(func(n int) error {
		for range n {
			if err := window.Get(ctx, 0, in); err != nil {
				return err
			}
		}
		return nil
	})
}

// inTurns has one rank write each content and then the other check it.
func (s *Side) inTurns(writer int, write, check func(content) error) Loop {
	before, after := func(content) error { return s.awaitSignal() }, check
	if s.Rank == writer {
		before, after = write, func(content) error { return s.signal() }
	}
	barrier := s.roundTrips(1, untouched)
	return func(n int) error {
		for range n {
			c := s.next(eachByte)
			if err := before(c); err != nil {
				return err
			}
			if err := after(c); err != nil {
				return err
			}
			if err := barrier(1); err != nil {
				return err
			}
		}
		return nil
	}
}

// An increment is an atomic that takes the first word from its count to the next.
type increment uint8

const (
	byAdd increment = iota
	bySwap
	byCompareAndSwap
)

func add(s *Side, t *target, _ int) Loop            { return t.counting(s, byAdd) }
func swap(s *Side, t *target, _ int) Loop           { return t.counting(s, bySwap) }
func compareAndSwap(s *Side, t *target, _ int) Loop { return t.counting(s, byCompareAndSwap) }

// counting calls the window directly: a function value would show in the figure.
func (t *target) counting(s *Side, by increment) Loop {
	ctx, window := s.Ctx, t.window
	return s.alone(func(n int) (err error) {
		for count := t.count; count < t.count+uint64(n); count++ {
			var old uint64
			switch by {
			case byAdd:
				old, err = window.Add(ctx, 0, 1)
			case bySwap:
				old, err = window.Swap(ctx, 0, count+1)
			case byCompareAndSwap:
				old, err = window.CompareAndSwap(ctx, 0, count, count+1)
			}
			if err != nil {
				return err
			}
			if old != count {
				return fmt.Errorf("%w: an atomic found %d, not %d", errCorrupt, old, count)
			}
		}
		t.count += uint64(n)
		return nil
	})
}
