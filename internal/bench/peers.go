package bench

import (
	"runtime/debug"
	"time"
)

const idlePeriod = 100 * time.Millisecond

// dial leaves the connections open until the trial is over, to time no Close.
func dial(s *Side, _ int) (Loop, error) {
	return func(n int) error {
		for range n {
			start := time.Now()
			ch, err := s.connect()
			if err != nil {
				return err
			}
			s.samples = append(s.samples, time.Since(start))
			s.temporary = append(s.temporary, ch)
		}
		return nil
	}, nil
}

func resident(s *Side, size int) (Loop, error) {
	connect, err := dial(s, size)
	if err != nil {
		return nil, err
	}
	// Neither end may connect or close while the other is counting.
	barrier := s.roundTrips(size, s.depth)
	count := func() (int64, error) {
		debug.FreeOSMemory()
		bytes, err := residentBytes()
		if err != nil {
			return 0, err
		}
		return bytes, barrier(1)
	}
	return func(n int) error {
		before, err := count()
		if err != nil {
			return err
		}
		if err := connect(n); err != nil {
			return err
		}
		after, err := count()
		s.resident = after - before
		return err
	}, nil
}

func idle(s *Side, size int) (Loop, error) {
	const traffic = 100 // round trips, so that the receiver has learnt to spin
	err := s.roundTrips(size, s.depth)(traffic)
	return s.alone(func(n int) error {
		time.Sleep(time.Duration(n) * idlePeriod)
		return nil
	}), err
}
