package fbox

import (
	"sync/atomic"
	"testing"

	"github.com/vaderipc/vader/ring"
)

func newEnds(t *testing.T, budget *Budget) (*Sender, *Receiver) {
	t.Helper()
	mem := make([]byte, 64<<10) // large allocations start on a page
	small, err := ring.NewArea(mem[:ring.Size(1024)])
	if err != nil {
		t.Fatal(err)
	}
	fastbox, err := ring.NewArea(mem[4096:][:ring.Size(8192)])
	if err != nil {
		t.Fatal(err)
	}
	cursor := new(atomic.Uint32)
	s, r := NewSender(ring.NewProducer(small, cursor, 0), fastbox, budget), NewReceiver(ring.NewConsumer(small, cursor, 0), fastbox)
	return &s, &r
}

func TestPromotionKeepsOrderAndHappensOnce(t *testing.T) {
	const threshold = 3
	s, r := newEnds(t, NewBudget(2, threshold))
	for i := range uint64(10) {
		if promoted := s.Promote(); promoted != (i == threshold) {
			t.Fatalf("before send %d, Promote = %v", i, promoted)
		}
		s.Commit(0, 0, i)
		s.CountSend()
	}
	for want := uint64(0); want < 10; {
		_, meta, word, ok := r.Peek()
		switch {
		case meta == Jump && want == threshold && r.Follow() == nil:
		case ok && meta == 0 && word == want:
			r.Consume(0)
			want++
		default:
			t.Fatalf("record %d: meta %#x, word %d, found %v", want, meta, word, ok)
		}
	}
	if r.Follow() == nil {
		t.Error("followed a second jump")
	}
}

func TestClosingReturnsTheFastboxToTheBudget(t *testing.T) {
	budget := NewBudget(1, 0)
	first, _ := newEnds(t, budget)
	second, _ := newEnds(t, budget)
	if !first.Promote() || second.Promote() {
		t.Fatal("want only the first promoted")
	}
	first.Close()
	if first.Close(); !second.Promote() || budget.take() {
		t.Error("want exactly one fastbox back")
	}
}
