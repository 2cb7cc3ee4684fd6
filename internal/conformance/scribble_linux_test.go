package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
)

var scribbling = sharedMemory("scribbling",
	conformance.Case{Name: "GarbageDropsOnlyThatPeer", A: dropScribbler, B: scribbleOverEverything},
	conformance.Case{Name: "StrayBytesUnderTrafficCrashNobody", Unconnected: true, A: endureStrayBytes, B: writeStrayBytes},
)

func TestScribblingPeer(t *testing.T) {
	testenv.SkipIfEmulated(t, "mremap's duplicate mappings")
	scribbling.Run(t)
}

// A canvas is a second mapping of one of this process's segments. It stays
// valid when the library unmaps the first.
type canvas struct{ address, size uintptr }

func canvases(e *conformance.End) (all []canvas) {
	maps, err := os.ReadFile("/proc/self/maps")
	e.Check(err)
	for line := range strings.Lines(string(maps)) {
		if !strings.Contains(line, "/memfd:") {
			continue
		}
		var start, end uintptr
		_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
		e.Check(err)
		address, _, errno := unix.Syscall6(unix.SYS_MREMAP, start, 0, end-start, unix.MREMAP_MAYMOVE, 0, 0)
		if errno != 0 {
			e.Check(errno)
		}
		all = append(all, canvas{address, end - start})
	}
	if len(all) == 0 {
		e.Fatalf("no segment is mapped")
	}
	return all
}

func (c canvas) write(e *conformance.End, offset uintptr, data []byte) {
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	e.Check(err)
	_, err = memory.WriteAt(data, int64(c.address+offset))
	e.Check(errors.Join(err, memory.Close()))
}

func (c canvas) unmap() { _, _, _ = unix.Syscall(unix.SYS_MUNMAP, c.address, c.size, 0) }

// withBystander runs f while the end's endpoint exchanges checked messages with another peer.
func withBystander(e *conformance.End, f func()) {
	other, err := vader.Open(vader.Config{})
	e.Check(err)
	e.Cleanup(func() { _ = other.Close() })
	listener, err := other.Listen("")
	e.Check(err)
	bystander, err := e.Endpoint.Dial(e.Ctx, listener.Addr())
	e.Check(err)
	echoing, err := listener.Accept(e.Ctx)
	e.Check(err)
	e.Go(func() { echoOn(e, echoing) })
	var done atomic.Bool
	defer done.Store(true)
	e.Go(func() {
		for i, after := 0, 0; after < 20; i++ {
			if bounce(e, bystander, i, 1<<(i%18)); done.Load() {
				after++
			}
		}
		e.Check(bystander.Close())
	})
	f()
}

func scribbleOverEverything(e *conformance.End) {
	e.Sync()
	for _, c := range canvases(e) {
		c.write(e, 0, pattern.New(1, int(c.size)))
	}
	e.Sync()
}

func dropScribbler(e *conformance.End) {
	withBystander(e, func() {
		e.Sync()
		e.Sync()
		_, err := e.Peer.Recv(e.Ctx, vader.AnyTag, nil)
		e.Want(err, vader.ErrProtocol)
		<-e.Peer.Done()
		e.Want(e.Peer.Send(e.Ctx, 1, nil), vader.ErrProtocol)
		if count := e.Endpoint.Stats().ProtocolErrors; count != 1 {
			e.Fatalf("%d protocol errors were counted", count)
		}
	})
}

// babble uses a connection that may be corrupt. Any data and any error may
// come of that, but every call must return once its context has ended.
func babble(e *conformance.End, peer *vader.Peer, meanwhile func()) {
	ctx, cancel := context.WithTimeout(e.Ctx, 10*time.Millisecond)
	defer cancel()
	e.Parallel(3, func(g int) {
		buf := make([]byte, 128<<10)
		for i := 0; ctx.Err() == nil; i++ {
			switch size := 1 << (i % 18); {
			case g == 0:
				meanwhile()
			case g == 1 && i%5 != 0:
				_ = peer.Send(ctx, 1, buf[:size])
			case g == 1:
				if b, err := peer.Loan(ctx, size); err == nil {
					_ = peer.SendBuffer(ctx, 1, b, size)
				}
			case i%2 == 0:
				_, _ = peer.Recv(ctx, vader.AnyTag, buf)
			default:
				b, _, _ := peer.RecvBuffer(ctx, vader.AnyTag)
				copy(buf, b.Bytes())
				b.Release()
			}
		}
	})
	_ = peer.Close()
}

var strayRounds = sized(20, 500)

func endureStrayBytes(e *conformance.End) {
	withBystander(e, func() {
		for range strayRounds {
			peer := e.Connect()
			e.Sync()
			babble(e, peer, func() { time.Sleep(time.Millisecond) })
		}
	})
}

func writeStrayBytes(e *conformance.End) {
	for range strayRounds {
		peer := e.Connect()
		all := canvases(e)
		e.Sync()
		babble(e, peer, func() {
			c := all[rand.IntN(len(all))]
			offset := rand.N(c.size >> rand.IntN(16)) // the cursors and the first rings come first
			c.write(e, offset&^63+rand.N[uintptr](32), []byte{byte(rand.Uint32()) >> rand.IntN(8)})
		})
		for _, c := range all {
			c.unmap()
		}
	}
}
