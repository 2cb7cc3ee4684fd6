package bench

import (
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	senderGoroutines = 8
	senderProcesses  = 4
	pace             = time.Millisecond
)

func pingpong(s *Side, size int) (Loop, error) { return s.roundTrips(size, s.depth), nil }

func untouchedPingpong(s *Side, size int) (Loop, error) { return s.roundTrips(size, untouched), nil }

func (s *Side) roundTrips(size int, depth depth) Loop {
	ch, in, out := s.channel, s.In(size), s.Out(size)
	turn := ask
	if s.Rank == listenerRank {
		turn = answer
	}
	return func(n int) error {
		for range n {
			if err := turn(ch, in, out, s.next(depth)); err != nil {
				return err
			}
		}
		return nil
	}
}

func ask(ch channel, in, out []byte, c content) error {
	if err := ch.send(out, c); err != nil {
		return err
	}
	return ch.recv(in, c)
}

func answer(ch channel, in, out []byte, c content) error {
	if err := ch.recv(in, c); err != nil {
		return err
	}
	return ch.send(out, c)
}

func latency(s *Side, size int) (Loop, error) {
	trips := s.roundTrips(size, s.depth)
	if s.Rank == listenerRank {
		return trips, nil
	}
	return func(n int) error {
		start, last := time.Now(), time.Duration(0)
		for range n {
			if err := trips(1); err != nil {
				return err
			}
			now := time.Since(start)
			s.samples = append(s.samples, (now-last)/2)
			last = now
		}
		return nil
	}, nil
}

func paced(s *Side, size int) (Loop, error) {
	trips := s.roundTrips(size, s.depth)
	if s.Rank == listenerRank {
		return trips, nil
	}
	return func(n int) error {
		for range n {
			time.Sleep(pace) // after a late request too, so that both sides always sleep
			start := time.Now()
			if err := trips(1); err != nil {
				return err
			}
			s.samples = append(s.samples, time.Since(start))
		}
		return nil
	}, nil
}

func stream(s *Side, size int) (Loop, error) {
	if s.Rank == listenerRank {
		in := s.In(size)
		return s.acknowledged(func(n int) error { return s.recvAll(in, n, 1) }), nil
	}
	out := s.Out(size)
	return s.acknowledged(func(n int) error { return s.sendAll(out, n, 1) }), nil
}

func bistream(s *Side, size int) (Loop, error) {
	in, out := s.In(size), s.Out(size)
	return s.acknowledged(func(n int) error {
		var sender errgroup.Group
		sender.Go(func() error { return s.sendAll(out, n, 1) })
		if err := s.recvAll(in, n, 1); err != nil {
			return err
		}
		return sender.Wait()
	}), nil
}

func senders(s *Side, size int) (Loop, error) {
	if s.Rank == listenerRank {
		in := s.In(size)
		return s.acknowledged(func(n int) error { return s.recvAll(in, n*senderGoroutines, 0) }), nil
	}
	var outs [senderGoroutines][]byte
	for i := range outs {
		outs[i] = s.buffer(outSlot+i, size)
	}
	return s.acknowledged(func(n int) error {
		var group errgroup.Group
		for _, out := range outs {
			group.Go(func() error { return s.sendAll(out, n, 0) })
		}
		return group.Wait()
	}), nil
}

// manyToOne has the receiver start the senders once rank 0's clock is running.
func manyToOne(s *Side, size int) (Loop, error) {
	if s.Rank != listenerRank {
		out := s.Out(size)
		return s.acknowledged(func(n int) error {
			if s.Rank == timerRank {
				if err := s.signal(); err != nil {
					return err
				}
			}
			if err := s.awaitSignal(); err != nil {
				return err
			}
			return s.sendAll(out, n, 0)
		}), nil
	}
	in, anyone := s.In(size), EndpointRecv.channel(&peerChannel{s.Ctx, s.Endpoint, nil})
	return s.acknowledged(func(n int) error {
		if err := s.awaitSignal(); err != nil {
			return err
		}
		if err := s.signal(); err != nil {
			return err
		}
		for range n * senderProcesses {
			if err := anyone.recv(in, content{s.depth, s.stamp}); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

// sendAll sends n messages whose stamps grow by step, which is zero if they
// may arrive among those of other senders.
func (s *Side) sendAll(out []byte, n int, step uint64) error {
	ch, c := s.channel, content{s.depth, s.stamp}
	for range n {
		if err := ch.send(out, c); err != nil {
			return err
		}
		c.stamp += step
	}
	return nil
}

func (s *Side) recvAll(in []byte, n int, step uint64) error {
	ch, c := s.channel, content{s.depth, s.stamp}
	for range n {
		if err := ch.recv(in, c); err != nil {
			return err
		}
		c.stamp += step
	}
	return nil
}

// acknowledged makes the dialers wait until the listener has finished its loop.
func (s *Side) acknowledged(loop Loop) Loop {
	finish := s.awaitSignal
	if s.Rank == listenerRank {
		finish = s.signal
	}
	return func(n int) error {
		if err := loop(n); err != nil {
			return err
		}
		s.stamp += uint64(n)
		return finish()
	}
}

func localCopy(s *Side, size int) (Loop, error) {
	in, out := s.In(size), s.Out(size)
	return s.alone(func(n int) error {
		for range n {
			copy(in, out)
		}
		return nil
	}), nil
}

func touch(s *Side, size int) (Loop, error) {
	buf := s.Out(size)
	return s.alone(func(n int) error {
		for i := range n {
			if c := (content{eachLine, uint64(i)}); !c.wroteLines(buf) || !c.holdsLines(buf, size) {
				return errCorrupt
			}
		}
		return nil
	}), nil
}

// alone runs loop on rank 0 while the listener waits in a receive, as an MPI
// rank waits in a barrier.
func (s *Side) alone(loop Loop) Loop {
	if s.Rank == listenerRank {
		return func(int) error { return s.awaitSignal() }
	}
	return func(n int) error {
		if err := loop(n); err != nil {
			return err
		}
		return s.signal()
	}
}
