package p2p

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/vaderipc/vader/internal/memlink"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

// fuzzedOwner owns a connection and serves one small region.
type fuzzedOwner struct{ region [4096]byte }

func (*fuzzedOwner) Ended(error)                       {}
func (*fuzzedOwner) Released()                         {}
func (*fuzzedOwner) Return()                           {}
func (*fuzzedOwner) Serve(remote.Request) remote.Reply { return remote.Reply{} }

func (o *fuzzedOwner) Borrow(_ remote.Key, offset int64, n int, _ bool) ([]byte, remote.Status) {
	if offset < 0 || offset > int64(len(o.region)-n) {
		return nil, 1
	}
	return o.region[offset:][:n], remote.OK
}

// fuzzedFrame encodes a frame as FuzzFrames reads it: the kind, the word, how
// many bytes of fields follow, and how many hundreds of zeros to add to those.
func fuzzedFrame(kind transport.Kind, word uint64, padding byte, values ...uint64) []byte {
	frame := append(binary.LittleEndian.AppendUint64([]byte{byte(kind)}, word), byte(8*len(values)), padding)
	for _, v := range values {
		frame = binary.LittleEndian.AppendUint64(frame, v)
	}
	return frame
}

const fuzzedHeader = 11

// FuzzFrames lets a peer write any frames to a connection that has one call of
// each kind waiting. Every call must end, within the limits, and nothing may panic.
func FuzzFrames(f *testing.F) {
	const firstID = 1 << indexBits
	offer := fuzzedFrame(kindOffer, 1, 0, 7, 6000, 0)
	for _, frames := range [][][]byte{
		{fuzzedFrame(kindEager, 1, 0, 42), fuzzedFrame(kindEager, 2, 60), fuzzedFrame(kindEager, 1<<64-1, 0)},
		{fuzzedFrame(kindEager, 3, 100), fuzzedFrame(kindEager, 3, 100), fuzzedFrame(kindEager, 3, 100)},
		{offer, fuzzedFrame(kindData, 7, 30), fuzzedFrame(kindData, 7, 31)},
		{offer, fuzzedFrame(kindAbort, 7, 0), offer, fuzzedFrame(kindCommit, 7, 0), offer},
		{fuzzedFrame(kindOffer, 2, 0, 1, 1<<63, 0)},
		{fuzzedFrame(kindLoan, 1, 0, 64, 64, 1), fuzzedFrame(kindArena, 1<<40, 0)},
		{fuzzedFrame(kindCredit, 1<<64-1, 0), fuzzedFrame(kindAccept, firstID, 0), fuzzedFrame(kindPulled, firstID, 0)},
		{fuzzedFrame(kindCall, 1, 0, 0, 0, 0, 0, 0), fuzzedFrame(kindPut, 1, 70, 0, 0, 0), fuzzedFrame(kindGet, 2, 0, 0, 0, 0, 4096)},
		{fuzzedFrame(kindGot, firstID, 1), fuzzedFrame(kindReply, firstID|withFile, 0, 1), fuzzedFrame(kindReply, firstID, 0)},
	} {
		f.Add(slices.Concat(frames...))
	}
	limits := Limits{MaxMessage: 16 << 10, MaxUnreceived: 16 << 10, MaxPending: 4}
	f.Fuzz(func(t *testing.T, input []byte) {
		hub, err := NewHub(Options{Limits: limits, EagerLimit: 1 << 10, FragSize: 1 << 10})
		if err != nil {
			t.Fatal(err)
		}
		defer hub.Close()
		link, peer := memlink.Pair()
		owner := new(fuzzedOwner)
		c := hub.NewConn(link, ConnOptions{Peer: limits, Owner: owner, Handler: owner})
		c.Start()
		c.Join()
		calls := startEachCall(t, hub, c)
		for ; len(input) >= fuzzedHeader; runtime.Gosched() {
			header, rest := input[:fuzzedHeader], input[fuzzedHeader:]
			n := min(int(header[9]), len(rest))
			peer.Write(transport.Kind(header[0]), field(header[1:], 0), rest[:n], [][]byte{make([]byte, 100*int(header[10]))})
			peer.Nudge()
			input = rest[n:]
		}
		_ = peer.Close(t.Context())
		<-c.Done()
		// Each limit may be overstepped by the one message that ends the connection.
		if held := c.Counters().Unreceived; int64(held.Bytes) > limits.MaxUnreceived+limits.MaxMessage {
			t.Errorf("the peer left %+v unreceived", held)
		}
		_ = c.Close()
		hub.Close()
		calls.Wait()
	})
}

// startEachCall returns once the send and the get are waiting for their answers.
func startEachCall(t *testing.T, hub *Hub, c *Conn) *sync.WaitGroup {
	ctx, calls := context.Background(), new(sync.WaitGroup)
	for _, call := range []func(buf []byte) error{
		func(buf []byte) error { return c.Send(ctx, 1, buf) },
		func(buf []byte) error { _, err := c.Move(ctx, remote.Key{}, 0, buf[:100], false); return err },
		func(buf []byte) error { _, err := c.Recv(ctx, 1, buf); return err },
		func([]byte) error { b, _, err := hub.RecvBuffer(ctx, 2); b.Release(); return err },
	} {
		calls.Go(func() {
			var err error
			for buf := make([]byte, 16<<10); err == nil; {
				err = call(buf)
			}
			if !errors.Is(err, io.EOF) && !errors.Is(err, transport.ErrProtocol) && !errors.Is(err, net.ErrClosed) {
				t.Errorf("a call ended with %v", err)
			}
		})
	}
	for c.Counters().Sleeps < 3 {
		runtime.Gosched()
	}
	return calls
}
