package socklink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/vaderipc/vader/transport"
)

// closePoll is how often Close asks whether the peer's host has everything.
const closePoll = 20 * time.Millisecond

// Close implements [transport.Link]. It returns nil if the peer answers with its
// own farewell, or the peer's host has acknowledged every frame.
func (l *Link) Close(ctx context.Context) error {
	l.closed.Store(true)
	l.wake()
	l.waitMu.Lock()
	defer l.waitMu.Unlock()
	delivered := l.delivered() // then only the farewell can be lost
	err := l.sayFarewell(ctx)
	if delivered {
		err = nil
	}
	for i := range l.rails {
		l.rails[i].out.watch.stop()
		_ = l.rails[i].out.stream.Close() // delivery was settled above
	}
	return err
}

func (l *Link) sayFarewell(ctx context.Context) error {
	if end := l.end.Load(); end != nil && !errors.Is(*end, io.EOF) {
		return *end
	}
	header{farewell: true}.encode(&l.writer.header)
	l.rails[0].out.write(false, l.writer.header[:], nil, nil)

	poll := time.AfterFunc(closePoll, l.wake)
	defer poll.Stop()
	defer context.AfterFunc(ctx, l.wake)()
	for {
		l.Arm(transport.MessageRoom)
		// Reading on lets a peer that is closing too flush its own frames.
		for ctx.Err() == nil && l.Peek(transport.Messages) != nil {
			l.Consume()
		}
		if end := l.end.Load(); end != nil {
			if !errors.Is(*end, io.EOF) {
				return *end
			}
			l.awaitFlushers(ctx) // the peer wants no more, but may wait for the farewell
			return nil
		}
		if l.delivered() {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("vader: the peer did not take all that was sent: %w", context.Cause(ctx))
		}
		poll.Reset(closePoll)
		l.park()
	}
}

// delivered reports whether the peer's host holds all that was written.
func (l *Link) delivered() bool {
	for i := range l.rails {
		out := &l.rails[i].out
		if _, idle := out.backlog(); !idle || !out.watch.acknowledged() {
			return false
		}
	}
	return l.failure.Load() == nil
}

func (l *Link) awaitFlushers(ctx context.Context) {
	for i := range l.rails {
		for _, idle := l.rails[i].out.backlog(); !idle; _, idle = l.rails[i].out.backlog() {
			select {
			case <-l.flushed:
			case <-ctx.Done():
				return
			}
		}
	}
}
