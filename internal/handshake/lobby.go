package handshake

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// maxCallers is the most handshakes that one listener has in progress.
const maxCallers = 1024

// A lobby bounds the handshakes in progress. When it is full, the oldest makes
// way as soon as it has had a fair time, so silent callers cannot keep out real
// ones, and a burst of real ones waits in the kernel's backlog.
type lobby struct {
	places chan struct{}
	fair   time.Duration

	mu      sync.Mutex
	callers list.List // of caller, oldest first
}

type caller struct {
	since time.Time
	evict context.CancelCauseFunc
}

var errCrowded = refuse(timedOut, "the caller was slow while many others waited")

func newLobby(size int, fair time.Duration) *lobby {
	return &lobby{places: make(chan struct{}, size), fair: fair}
}

// enter waits for a place. The context that it returns ends upon eviction,
// and the callers inside leave when the parent ends.
func (l *lobby) enter(parent context.Context) (ctx context.Context, leave func()) {
	select {
	case l.places <- struct{}{}:
	default:
		l.makeWay()
	}
	ctx, evict := context.WithCancelCause(parent)
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.callers.PushBack(caller{time.Now(), evict})
	return ctx, func() {
		evict(nil)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.callers.Remove(entry)
		<-l.places
	}
}

func (l *lobby) makeWay() {
	for {
		select {
		case l.places <- struct{}{}:
			return
		case <-time.After(l.evictOverdue()):
		}
	}
}

// evictOverdue evicts the oldest caller if it is due, and returns when to look again.
func (l *lobby) evictOverdue() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	front := l.callers.Front()
	if front == nil {
		return l.fair
	}
	oldest := front.Value.(caller)
	if left := l.fair - time.Since(oldest.since); left > 0 {
		return left
	}
	oldest.evict(errCrowded)
	l.callers.Remove(front)
	return l.fair
}
