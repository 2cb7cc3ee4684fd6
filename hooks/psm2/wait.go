package psm2

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/vaderipc/vader/internal/spin"
	"github.com/vaderipc/vader/transport"
)

// Waking through the socket costs more than moving a piece. So a link earns a
// nanosecond of polling for each byte of bulk that it moves, up to maxPatience,
// and loses it all when it polls in vain.
const maxPatience = time.Millisecond

func (l *link) earnPatience(bytes int) {
	if bytes >= creditUnit && l.patience.Load() < int64(maxPatience) {
		l.patience.Add(int64(bytes))
	}
}

// Wait reports an orderly end only after the pieces that came before it. A
// notice can outrun the pieces that it counts, so Wait polls for those.
func (l *link) Wait() error {
	b := l.bell
	for {
		b.mu.Lock()
		armed, rung, ending, silent, promised := b.armed, b.rung, b.ending, b.silent, b.promised
		b.armed, b.rung = notice{}, false
		b.mu.Unlock()

		switch {
		case ending != nil && !errors.Is(ending, io.EOF):
			return ending
		case promised > b.seen.Load() && l.next() != nil:
			return nil
		case ending != nil && promised <= b.seen.Load():
			return ending
		case silent && promised > b.seen.Load():
			return fmt.Errorf("%w: psm2: the peer closed before all that it sent had arrived", transport.ErrPeerLost)
		case rung || armed.Flags != 0 && l.pollFor(armed):
			return nil
		case armed.Flags != 0:
			b.post(armed)
		case promised > b.seen.Load():
			time.Sleep(tick)
		default:
			<-b.changed
		}
	}
}

// pollFor reports whether Wait should return before the link's patience is spent.
func (l *link) pollFor(armed notice) bool {
	b := l.bell
	for start := time.Now(); ; runtime.Gosched() {
		if armed.Flags&arrival != 0 && (b.seen.Load() != armed.Seen || l.next() != nil) ||
			armed.Flags&room != 0 && (b.credited.Load() != armed.Credited || l.creditArrived()) {
			return true
		}
		if time.Since(start) >= time.Duration(l.patience.Load()) {
			l.patience.Store(0)
			return false
		}
		if b.hasNews() {
			return true
		}
		spin.YieldCore()
	}
}

func (b *bell) hasNews() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rung || b.armed.Flags != 0 || b.ending != nil || b.promised > b.seen.Load()
}

func (l *link) creditArrived() bool {
	l.endpoint.mu.Lock()
	defer l.endpoint.mu.Unlock()
	return !l.closed && l.endpoint.arrived(&l.credit)
}
