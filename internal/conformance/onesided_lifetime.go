package conformance

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

func (m memory) lifetimeCases() []Case {
	closeEndpoint := func(e *End) { e.Check(e.Endpoint.Close()) }
	return []Case{
		{Name: "RegionCloseStopsWriters", A: m.closeUnderWriters, B: writeUntilRevoked},
		{Name: "WindowCloseUnderCalls", A: m.lendUntilSync, B: closeWindowUnderCalls},
		{Name: "OwnerCloses", A: m.endUnderCalls(closeEndpoint), B: useUntil(io.EOF)},
		{Name: "OwnerDies", Needs: Death, A: m.endUnderCalls((*End).Die), B: useUntil(vader.ErrPeerLost)},
		{Name: "WriterDiesInMidPut", Needs: Death | Processes, A: m.closeAfterDeath, B: dieWhileWriting},
		{Name: "StoppedPeerHoldsNoRegion", Needs: Stopping, A: m.closeWhileStopped, B: findRevoked},
		{Name: "StoppedOwnerHoldsNoCall", Needs: Stopping, A: m.lendUntilSync, B: callStoppedOwner},
	}
}

// A hammered region has a part for each of the operations of hammer.
const (
	hammerSize = 64 + 2*hammerPart
	hammerPart = 600 << 10
)

// hammer repeats each kind of operation, in a goroutine of its own, until it
// fails with want. It calls meanwhile once all have succeeded.
func (e *End) hammer(w *vader.Window, want error, meanwhile func()) {
	short, long, got := make([]byte, 16), make([]byte, hammerPart), make([]byte, hammerPart)
	operations := []func() error{
		func() error { _, err := w.Add(e.Ctx, 0, 1); return err },
		func() error { short[0]++; return w.Put(e.Ctx, 8, short) },
		func() error { long[0]++; long[hammerPart-1]++; return w.Put(e.Ctx, 64, long) },
		func() error { return w.Get(e.Ctx, 64+hammerPart, got) },
	}
	var started sync.WaitGroup
	started.Add(len(operations))
	wait := e.Go(func() {
		e.Parallel(len(operations), func(i int) {
			err := operations[i]()
			started.Done()
			e.Check(err)
			for ; err == nil; runtime.Gosched() {
				err = operations[i]()
			}
			e.Want(err, want)
		})
	})
	started.Wait()
	meanwhile()
	wait()
}

const revocations = 3

func (m memory) closeUnderWriters(e *End) {
	for range revocations {
		region := m.share(e, hammerSize)
		mem := region.Bytes()
		e.Sync()
		e.Check(region.Close())
		if m == allocated { // it is unmapped here, so B looks
			mem = nil
		}
		closed := checksum(mem)
		e.Sync()
		e.Sync()
		e.wantChecksum(mem, closed)
	}
}

func writeUntilRevoked(e *End) {
	for range revocations {
		key := e.HearKey()
		w := e.attach(e.Peer, key)
		var closed uint64
		e.hammer(w, vader.ErrRevoked, func() { e.Sync(); e.Sync(); closed = checksum(w.Bytes()) })
		e.wantAll(e.windowErrors(w, 0, 8), vader.ErrRevoked)
		e.wantChecksum(w.Bytes(), closed)
		_, err := e.Peer.Attach(e.Ctx, key)
		e.Want(err, vader.ErrRevoked)
		e.Check(w.Close()) // the next window takes over its grant
		e.Sync()
	}
}

// checksum hides from the race detector, which cannot see that Close waited for
// a direct writer: their grant is in mapped memory.
//
//go:norace
func checksum(mem []byte) (sum uint64) {
	for _, b := range mem {
		sum = sum*31 + uint64(b)
	}
	return sum
}

func (e *End) wantChecksum(mem []byte, sum uint64) {
	if checksum(mem) != sum {
		e.Fatalf("the region changed after its Close")
	}
}

func closeWindowUnderCalls(e *End) {
	key := e.HearKey()
	for range 3 {
		w := e.attach(e.Peer, key)
		e.hammer(w, net.ErrClosed, func() { e.Parallel(2, func(int) { e.Check(w.Close()) }) })
		if w.Bytes() != nil {
			e.Fatalf("a closed window still shows memory")
		}
	}
	e.hammer(e.attach(e.Peer, key), net.ErrClosed, func() { e.Check(e.Peer.Close()) })
	e.Sync()
}

func (m memory) endUnderCalls(end func(*End)) func(*End) {
	return func(e *End) {
		kept := m.share(e, hammerSize).Bytes()[hammerSize-hammerPart:]
		pattern.Fill(kept, 3)
		e.meet()
		e.Sync()
		end(e)
		e.Check(pattern.Check(kept, 3))
	}
}

func useUntil(ending error) func(*End) {
	return func(e *End) {
		key := e.HearKey()
		w := e.attach(e.Peer, key)
		e.meet()
		e.hammer(w, ending, e.Sync)
		e.wantAll(e.windowErrors(w, 0, 8), ending)
		_, err := e.Peer.Attach(e.Ctx, key)
		e.Want(err, ending)
		if err := e.Endpoint.Close(); err != nil { // a socket reports what a dead owner never took
			e.Want(err, vader.ErrPeerLost)
			e.Want(ending, vader.ErrPeerLost)
		}
		if mem := w.Bytes(); mem != nil {
			e.Check(pattern.Check(mem[hammerSize-hammerPart:], 3))
		}
	}
}

func (m memory) closeAfterDeath(e *End) {
	region := m.share(e, hammerSize)
	e.AwaitDeath()
	e.Check(region.Close())
}

func dieWhileWriting(e *End) { e.hammer(e.Attach(), nil, e.Die) }

func (m memory) closeWhileStopped(e *End) {
	region := m.share(e, small)
	e.Sync()
	e.WhileStopped(func() { e.Check(region.Close()) })
	e.Sync()
}

func findRevoked(e *End) {
	w := e.Attach()
	e.RoundTrip(w, 0, small, 1)
	e.Sync()
	e.Sync()
	e.wantAll(e.windowErrors(w, 0, 8), vader.ErrRevoked)
}

func callStoppedOwner(e *End) {
	key := e.HearKey()
	w := e.attach(e.Peer, key)
	e.RoundTrip(w, 8, large, 1)
	put, got := pattern.New(1, large), make([]byte, large)
	var added, cancelled uint64
	completes := func(err error) bool {
		if !errors.Is(err, context.DeadlineExceeded) {
			e.Check(err)
		}
		return err == nil
	}
	e.WhileStopped(func() {
		_, err := e.Peer.Attach(e.Brief(), key)
		e.Want(err, context.DeadlineExceeded)
		for range 3 {
			if _, err := w.Add(e.Brief(), 0, 1); completes(err) {
				added++
			} else {
				cancelled++
			}
			completes(w.Get(e.Brief(), 8, got))
			completes(w.Put(e.Brief(), 8, put))
		}
		clear(got)
		clear(put)
	})
	total, err := e.attach(e.Peer, key).Add(e.Ctx, 0, 0)
	if e.Check(err); total < added || total > added+cancelled {
		e.Fatalf("%d adds completed and %d were cancelled, but the word holds %d", added, cancelled, total)
	}
	e.Check(w.Get(e.Ctx, 8, put))
	e.Check(pattern.Check(put, 1)) // no put read its slice after returning
	if !bytes.Equal(got, make([]byte, large)) {
		e.Fatalf("a cancelled get wrote to its slice after returning")
	}
	e.Sync()
}
