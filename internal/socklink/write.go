package socklink

import (
	"sync"
	"time"

	"github.com/vaderipc/vader/transport"
)

const (
	// spreadFrom is the payload size from which frames take turns on the rails.
	spreadFrom = 16 << 10
	// burstAfter is the number of writes on each other's heels that make a burst.
	burstAfter = 3
)

// A writer puts the two lanes' frames in one order.
type writer struct {
	mu     sync.Mutex
	header [headerSize]byte
	turn   int // the rail that took the last large frame
	pace   pace
}

// Write implements [transport.Link].
func (l *Link) Write(kind transport.Kind, word uint64, head []byte, tail [][]byte) transport.Outcome {
	h := header{kind: kind, word: word, length: len(head)}
	for _, part := range tail {
		h.length += len(part)
	}
	w, first := &l.writer, &l.rails[0].out
	w.mu.Lock()
	defer w.mu.Unlock()
	if queued, _ := first.backlog(); queued >= maxQueue {
		return transport.NoRoom
	}
	if len(l.rails) > 1 && h.length >= spreadFrom {
		h.rail = l.nextRail()
	}
	h.encode(&w.header)
	if h.rail != 0 {
		first.write(false, w.header[:], nil, nil)
		l.rails[h.rail].out.write(false, nil, head, tail)
		return transport.Written
	}
	later := w.pace.begin()
	first.write(later, w.header[:], head, tail)
	w.pace.end(later, h.length)
	return transport.Written
}

// nextRail takes the rails in turn, but prefers one with a shorter backlog, so
// that a faster rail carries more. The result has no more backlog than rail 0.
func (l *Link) nextRail() int {
	best, least := 0, maxQueue
	for i := range l.rails {
		candidate := (l.writer.turn + 1 + i) % len(l.rails)
		if queued, _ := l.rails[candidate].out.backlog(); queued < least {
			best, least = candidate, queued
		}
	}
	l.writer.turn = best
	return best
}

// A pace tells when small frames come faster than system calls can send them,
// from one goroutine or from many. They then do better to share a write.
type pace struct {
	began, ended time.Duration // of the last write, since epoch
	cost         time.Duration // of the last small write that was not put off
	streak       int
}

var epoch = time.Now()

// begin reports whether the write that starts now is part of a burst.
func (p *pace) begin() bool {
	p.began = time.Since(epoch)
	if p.began-p.ended < p.cost/2 {
		p.streak = min(p.streak+1, burstAfter)
	} else {
		p.streak = 0
	}
	return p.streak == burstAfter
}

func (p *pace) end(putOff bool, size int) {
	const maxCost = 20 * time.Microsecond // a longer write was descheduled
	p.ended = time.Since(epoch)
	if !putOff && size <= smallPart {
		p.cost = min(p.ended-p.began, maxCost)
	}
}
