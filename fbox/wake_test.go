package fbox_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/ring"
	"github.com/vaderipc/vader/transport"
)

// A meeting releases two goroutines at the same instant, round after round.
type meeting struct{ arrivals atomic.Int64 }

func (m *meeting) meet() {
	goal := (m.arrivals.Add(1) + 1) &^ 1
	for spins := 0; m.arrivals.Load() < goal; spins++ {
		if spins > 1000 {
			runtime.Gosched()
		}
	}
}

// dawdle shifts one side's timing, so that the rounds sweep across the race.
func dawdle(steps int) {
	var counter atomic.Int32
	for range steps {
		counter.Load()
	}
}

// TestSendRacingSleepIsSeenOrRings makes no system call, so that the two sides
// meet within the nanoseconds for which a store can hide in its core.
func TestSendRacingSleepIsSeenOrRings(t *testing.T) {
	size := ring.Size(4096)
	mem := make([]byte, size+ring.Align)
	area, err := ring.NewArea(mem[-uintptr(unsafe.Pointer(&mem[0]))%ring.Align:][:size])
	if err != nil {
		t.Fatal(err)
	}
	var shared struct {
		alarm      fbox.Alarm
		_          [128]byte
		cursor     atomic.Uint32
		_          [128]byte
		meeting    meeting
		rang, stop atomic.Bool
	}
	defer shared.meeting.meet()
	defer shared.stop.Store(true)
	go func() {
		producer := ring.NewProducer(area, &shared.cursor, 0)
		for round := 0; ; round++ {
			if shared.meeting.meet(); shared.stop.Load() || !producer.HasRoom(1, 0) {
				return
			}
			dawdle(round % 199)
			producer.Commit(0, 0, 0)
			shared.rang.Store(shared.alarm.Trip(transport.MessageArrives))
			shared.meeting.meet()
		}
	}()

	consumer := ring.NewConsumer(area, &shared.cursor, 0)
	enough := time.Now().Add(2 * time.Second) // on a busy machine, fewer rounds
	for round := 0; round < 1_000_000 && (round%64 != 0 || time.Now().Before(enough)); round++ {
		shared.meeting.meet()
		dawdle(round % 211)
		shared.alarm.Arm(transport.MessageArrives)
		sleeps := consumer.Empty()
		shared.meeting.meet()
		if sleeps && !shared.rang.Load() {
			t.Fatalf("round %d: the receiver would sleep, and the sender did not ring", round)
		}
		shared.alarm.Trip(transport.MessageArrives)
		consumer.Consume(0)
		consumer.Publish()
	}
}
