package conformance_test

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/internal/usage"
)

var scale = sharedMemory("scale",
	conformance.Case{Name: "MorePeersThanFastboxes", Tune: fourFastboxes, A: countBursts, B: sendBursts},
	conformance.Case{Name: "MemoryOf100Peers", A: measurePeers(100, 32), B: greetFromPeers(100)},
	conformance.Case{Name: "MemoryOf1000Peers", Tune: crowdPipelines, A: measurePeers(1000, crowdDepth), B: greetFromPeers(1000)},
	conformance.Case{Name: "ConnectAndCloseLeaksNothing", A: cycle(hearOut), B: cycle(greetAndClose)},
)

func TestScale(t *testing.T) { scale.Run(t) }

var burst = sharedMemory("burst", conformance.Case{Name: "PoolsShrink", A: burstAndShrink, B: burstAndShrink})

func TestAfterABurst(t *testing.T) {
	testenv.SkipIfEmulated(t, "MADV_REMOVE")
	burst.Run(t)
}

func fourFastboxes(cfg *vader.Config) { cfg.FboxMax = 4 }

func connect(e *conformance.End, n int) []*vader.Peer {
	peers := make([]*vader.Peer, n)
	for i := range peers {
		peers[i] = e.Connect()
	}
	return peers
}

const burstPeers, burstLength = 100, 150

func burstSize(i int) int { return i * 53 % 2000 }

func sendBursts(e *conformance.End) {
	peers := connect(e, burstPeers)
	e.Parallel(burstPeers, func(p int) {
		for i := range burstLength {
			e.Check(peers[p].Send(e.Ctx, vader.Tag(p), pattern.New(uint64(p*burstLength+i), burstSize(i))))
		}
	})
	stats := e.Endpoint.Stats()
	if stats.Fastboxes != 4 || stats.Sent.Total().Messages != burstPeers*burstLength {
		e.Fatalf("%d fastboxes are in use, and %+v was sent", stats.Fastboxes, stats.Sent)
	}
}

func countBursts(e *conformance.End) {
	connect(e, burstPeers)
	counts, buf := map[*vader.Peer]int{}, make([]byte, 2000)
	for range burstPeers * burstLength {
		status, err := e.Endpoint.Recv(e.Ctx, vader.AnyTag, buf)
		e.Check(err)
		i := counts[status.Peer]
		if counts[status.Peer]++; i >= burstLength || status.Len != burstSize(i) {
			e.Fatalf("a peer's message %d is %+v", i, status)
		}
		e.Check(pattern.Check(buf[:status.Len], uint64(int(status.Tag)*burstLength+i)))
	}
}

// segmentSize is the formula of docs/promises.md, with the default sizes.
func segmentSize(pipelineDepth int) int64 {
	const fboxSize, fragSize, page = 256 << 10, 32 << 10, 4 << 10
	pool := (pipelineDepth*(fragSize+64) + page - 1) / page * page
	return int64(768 + 2*((36<<10+fboxSize)*5/4+2*pool))
}

// crowdDepth is the default, or what lets 1,000 segments fit into 32-bit addresses.
const crowdDepth = 4 << (strconv.IntSize / 64 * 3)

func crowdPipelines(cfg *vader.Config) { cfg.PipelineDepth = crowdDepth }

// What a peer that has exchanged a few small messages may cost, as docs/promises.md says.
const (
	quietSharedPages = 10
	quietHeap        = 16 << 10
	quietGoroutines  = 1
)

func greetFromPeers(n int) func(*conformance.End) {
	return func(e *conformance.End) {
		e.Sync()
		for i, peer := range connect(e, n) {
			bounce(e, peer, i, 100)
		}
	}
}

func measurePeers(n, pipelineDepth int) func(*conformance.End) {
	return func(e *conformance.End) {
		heap, before := usage.LiveHeap(), usage.Now()
		e.Sync()
		connect(e, n)
		buf := make([]byte, 100)
		for range n {
			status, err := e.Endpoint.Recv(e.Ctx, 1, buf)
			e.Check(err)
			e.Check(status.Peer.Send(e.Ctx, 1, buf))
		}
		allowed := before
		allowed.Descriptors += n
		allowed.Mappings += n
		allowed.Goroutines += n * quietGoroutines
		e.Check(allowed.Regained(time.Minute))
		heap = (usage.LiveHeap() - heap) / int64(n)
		shared := (usage.Now().Shared - before.Shared) / int64(n)
		if heap > quietHeap || shared > int64(quietSharedPages*os.Getpagesize()) {
			e.Fatalf("each peer costs %d bytes of heap and %d of shared memory", heap, shared)
		}
		if got, want := e.Endpoint.Stats().MappedBytes, int64(n+1)*segmentSize(pipelineDepth); got != want { // with e.Peer
			e.Fatalf("%d bytes are mapped, and the formula gives %d", got, want)
		}
	}
}

// cycle makes many short connections, and checks what they leave.
func cycle(use func(*conformance.End, *vader.Peer)) func(*conformance.End) {
	return func(e *conformance.End) {
		before := usage.Now()
		e.Sync()
		var heap int64
		const warmUp = 100
		cycles := sized(1000, 10_000)
		for i := range warmUp + cycles {
			if i == warmUp {
				heap = usage.LiveHeap()
			}
			use(e, e.Connect())
		}
		e.Check(before.Regained(time.Minute))
		if grown := usage.LiveHeap() - heap; grown > 128<<10 {
			e.Fatalf("%d connections left %d bytes of heap", cycles, grown)
		}
	}
}

func greetAndClose(e *conformance.End, peer *vader.Peer) {
	bounce(e, peer, 1, 100)
	e.Check(peer.Close())
}

// hearOut never closes the peer, which must free itself.
func hearOut(e *conformance.End, peer *vader.Peer) {
	buf := make([]byte, 100)
	_, err := peer.Recv(e.Ctx, 1, buf)
	e.Check(err)
	e.Check(peer.Send(e.Ctx, 1, buf))
	_, err = e.Endpoint.Recv(e.Ctx, 1, buf)
	e.Want(err, io.EOF)
}

// burstAndShrink fills every pool, ring and queue, and then makes no call.
func burstAndShrink(e *conformance.End) {
	sizes := slices.Repeat([]int{100, 1000, 30 << 10, 60 << 10, 1 << 20}, 40)
	data, buf := pattern.New(1, 1<<20), make([]byte, 1<<20)
	heap := usage.LiveHeap()
	sending := e.Go(func() {
		for _, size := range sizes {
			e.Check(e.Peer.Send(e.Ctx, 1, data[:size]))
			b, err := e.Peer.Loan(e.Ctx, size)
			e.Check(err)
			e.Check(e.Peer.SendBuffer(e.Ctx, 2, b, copy(b.Bytes(), data)))
		}
	})
	for range 2 * len(sizes) {
		_, err := e.Peer.Recv(e.Ctx, vader.AnyTag, buf)
		e.Check(err)
	}
	sending()
	e.Until("the pools have shrunk", func() bool {
		time.Sleep(20 * time.Millisecond)
		return usage.Now().Shared <= int64(32*os.Getpagesize()) && usage.LiveHeap() <= heap+128<<10
	})
	runtime.KeepAlive([][]byte{data, buf})
}

// BenchmarkPeers shows whether the cost for each peer grows with their number.
// Both ends are in this process.
func BenchmarkPeers(b *testing.B) {
	for _, n := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			server, listener := open(b, vader.Config{})
			client, _ := open(b, vader.Config{})
			heap, before, began := usage.LiveHeap(), usage.Now(), time.Now()
			peers, buf := make([]*vader.Peer, n), make([]byte, 100)
			for i := range peers {
				var err error
				peers[i], err = client.Dial(b.Context(), listener.Addr())
				check(b, err)
				_, err = listener.Accept(b.Context())
				check(b, err)
			}
			connecting := time.Since(began)
			exchange := func(peer *vader.Peer) {
				check(b, peer.Send(b.Context(), 1, buf))
				_, err := server.Recv(b.Context(), 1, buf)
				check(b, err)
			}
			for _, peer := range peers {
				exchange(peer)
			}
			heap, shared := usage.LiveHeap()-heap, usage.Now().Shared-before.Shared
			for i := 0; b.Loop(); i++ {
				exchange(peers[i%n])
			}
			b.ReportMetric(float64(connecting.Microseconds())/float64(n), "µs/connect")
			b.ReportMetric(float64(heap)/float64(2*n), "heap-B/end")
			b.ReportMetric(float64(shared)/float64(2*n), "shared-B/end")
		})
	}
}
