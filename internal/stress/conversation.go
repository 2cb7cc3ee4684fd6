package stress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/vaderipc/vader"
)

// Tags below streams are those of the streams.
const (
	streams = 2

	openingTag vader.Tag = streams + iota
	cardTag
	farewellTag
)

// An opening starts a conversation.
type opening struct {
	From identity
	Seed uint64
}

// A card tells the other end about this one.
type card struct {
	From                        identity
	Allocated, Registered, Sent vader.Key
}

// A conversation is one connection's life. All that it should carry follows
// from its seed, so each end knows exactly what must come next.
type conversation struct {
	*worker
	peer   *vader.Peer
	seed   uint64
	other  identity
	dialer bool

	// sent holds, for each stream, how many sends have returned nil. The other
	// end maps it, so the counts can be read even after a kill.
	sent, sentByOther []byte
	cleanups          []func() error
}

func (c *conversation) run(ctx context.Context) error {
	err := c.talk(ctx)
	// After a death, Close may report what could not be delivered.
	if closeErr := c.peer.Close(); err == nil {
		err = closeErr
	}
	for _, cleanup := range c.cleanups {
		err = worst(err, cleanup())
	}
	return err
}

// worst returns the error that a death does not excuse, if there is one.
func worst(a, b error) error {
	if a == nil || (b != nil && errors.Is(a, vader.ErrPeerLost)) {
		return b
	}
	return a
}

func (c *conversation) talk(ctx context.Context) error {
	if c.dialer {
		if err := say(ctx, c.peer, openingTag, opening{c.ID, c.seed}); err != nil {
			return err
		}
	}
	windows, err := c.swapCards(ctx)
	if err != nil {
		return err
	}
	var tasks []func() error
	for tag := range vader.Tag(streams) {
		tasks = append(tasks,
			func() error { return c.sendStream(ctx, tag) },
			func() error { return c.receiveStream(ctx, tag) })
	}
	for _, window := range windows {
		tasks = append(tasks, func() error { return c.exercise(ctx, window) })
	}
	if err := c.together(tasks); err != nil {
		return err
	}
	return c.part(ctx)
}

// together runs the tasks at once. A fault ends the worker, as the rest may never finish.
func (c *conversation) together(tasks []func() error) error {
	errs := make([]error, len(tasks))
	var group sync.WaitGroup
	for i, task := range tasks {
		group.Go(func() {
			if errs[i] = task(); errs[i] != nil && !errors.Is(errs[i], vader.ErrPeerLost) {
				c.fail(fmt.Errorf("conversation %x over %+v: %w", c.seed, c.peer.Info(), errs[i]))
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func say[T opening | card](ctx context.Context, peer *vader.Peer, tag vader.Tag, v T) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return peer.Send(ctx, tag, text)
}

// swapCards offers this end's regions, and returns windows on the other's.
func (c *conversation) swapCards(ctx context.Context) ([]*vader.Window, error) {
	mine, err := c.offerRegions()
	if err != nil {
		return nil, err
	}
	if err := say(ctx, c.peer, cardTag, mine); err != nil {
		return nil, err
	}
	b, _, err := c.peer.RecvBuffer(ctx, cardTag)
	if err != nil {
		return nil, err
	}
	defer b.Release()
	var theirs card
	if err := json.Unmarshal(b.Bytes(), &theirs); err != nil {
		return nil, err
	}
	c.other = theirs.From
	var windows []*vader.Window
	for _, key := range []vader.Key{theirs.Sent, theirs.Allocated, theirs.Registered} {
		window, err := c.peer.Attach(ctx, key)
		if err != nil {
			return nil, fmt.Errorf("attach: %w", err)
		}
		windows, c.cleanups = append(windows, window), append(c.cleanups, window.Close)
	}
	c.sentByOther = windows[0].Bytes()
	return windows[1:], nil
}

func (c *conversation) offerRegions() (card, error) {
	size := c.regionSize()
	sent, sentErr := c.endpoint.Alloc(4*streams, vader.ReadOnly)
	allocated, allocErr := c.endpoint.Alloc(size, vader.ReadWrite)
	registered, registerErr := c.endpoint.Register(make([]byte, size), vader.ReadWrite)
	if err := errors.Join(sentErr, allocErr, registerErr); err != nil {
		return card{}, err
	}
	c.sent, c.cleanups = sent.Bytes(), append(c.cleanups, sent.Close, allocated.Close, registered.Close)
	return card{From: c.ID, Allocated: allocated.Key(), Registered: registered.Key(), Sent: sent.Key()}, nil
}

// part checks that nothing more has come, and that an orderly close looks like one.
func (c *conversation) part(ctx context.Context) error {
	if err := c.peer.Send(ctx, farewellTag, nil); err != nil {
		return err
	}
	if status, err := c.peer.Recv(ctx, vader.AnyTag, nil); err != nil || status.Tag != farewellTag {
		return unexpected(status, err)
	}
	if c.dialer {
		return nil
	}
	status, err := c.peer.Recv(ctx, vader.AnyTag, nil)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return unexpected(status, err)
}

func unexpected(status vader.Status, err error) error {
	if errors.Is(err, vader.ErrPeerLost) {
		return err
	}
	return fmt.Errorf("after the last message came %d bytes with tag %d (%v)", status.Len, status.Tag, err) //nolint:errorlint // err may be nil
}

// randomSize is mostly small, and favours the neighbours of powers of two.
func randomSize(random *rand.Rand, limit int) int {
	magnitudes := bits.Len(uint(limit))
	scale := 1 << min(random.IntN(magnitudes), random.IntN(magnitudes))
	if random.IntN(4) == 0 {
		return min(scale-1+random.IntN(3), limit)
	}
	return min(random.IntN(2*scale), limit)
}

// impatiently makes a call, sometimes with a context that may end under it. It
// reports whether that is what happened.
func (c *conversation) impatiently(ctx context.Context, call func(context.Context) error) (cancelled bool, err error) {
	if rand.IntN(16) != 0 {
		return false, call(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, rand.N(time.Microsecond<<rand.IntN(12)))
	defer cancel()
	if err = call(ctx); errors.Is(err, context.DeadlineExceeded) {
		c.count(Counts{Cancelled: 1})
		return true, nil
	}
	return false, err
}

// insist repeats an impatient call until it is not cancelled.
func (c *conversation) insist(ctx context.Context, call func(context.Context) error) error {
	for {
		if cancelled, err := c.impatiently(ctx, call); !cancelled {
			return err
		}
	}
}
