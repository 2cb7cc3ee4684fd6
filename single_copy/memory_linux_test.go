package single_copy_test

import (
	"bytes"
	"flag"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
)

// checkEach is check for several selections of mechanisms.
func checkEach(c conformance.Case, selections ...string) func(*testing.T) {
	tests := map[string]func(*testing.T){}
	for _, mechanisms := range selections {
		setup := selecting(mechanisms, mechanisms)
		if strings.Contains(mechanisms, "cma") {
			setup.Require = needCMA
		}
		tests[mechanisms] = check(setup, c)
	}
	return func(t *testing.T) {
		for _, mechanisms := range selections {
			tests[mechanisms](t)
		}
	}
}

func mapAnonymous(e *end, size int) []byte {
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	e.Check(err)
	return mem
}

func register(e *end, mem []byte) {
	region, err := e.Endpoint.Register(mem, vader.ReadWrite)
	e.Check(err)
	e.TellKey(region.Key())
}

var badAddress = checkEach(conformance.Case{
	Name: "BadAddress",
	A: func(e *end) {
		page := os.Getpagesize()
		mem := mapAnonymous(e, bulk)
		clear(mem) // so that each page is its own
		e.Check(unix.Mprotect(mem[page:2*page], unix.PROT_READ))
		e.Check(unix.Mprotect(mem[2*page:3*page], unix.PROT_NONE))
		register(e, mem)
	},
	B: func(e *end) {
		page := os.Getpagesize()
		w, before, buf := e.Attach(), e.Peer.Info(), make([]byte, bulk)
		e.Want(w.Put(e.Ctx, 0, buf[:page+1]), vader.ErrAccess)
		e.Want(w.Put(e.Ctx, 0, buf), vader.ErrAccess) // though its end is sound
		e.Want(w.Get(e.Ctx, 0, buf), vader.ErrAccess)
		_, err := w.Add(e.Ctx, int64(2*page), 1)
		e.Want(err, vader.ErrAccess)
		e.Check(w.Get(e.Ctx, 0, buf[:2*page]))
		e.RoundTrip(w, 0, page, 1)
		wantMechanism(e, e.Peer, before.SingleCopy, before.SingleCopyReason)
	},
}, "cma", "cma,emulated", "emulated", "all")

func TestBadAddressFailsThatCallAlone(t *testing.T) { badAddress(t) }

var readOnlyMapping = checkEach(conformance.Case{
	Name: "ReadOnly",
	A: func(e *end) {
		mem := e.Share(bulk, true, vader.ReadOnly).Bytes()
		e.Sync()
		pattern.Fill(mem, 1)
		e.Sync()
	},
	B: func(e *end) {
		mem := e.Attach().Bytes()
		e.Sync()
		e.Sync()
		if len(mem) != bulk {
			e.Fatalf("%d bytes are mapped, not %d", len(mem), bulk)
		}
		e.Check(pattern.Check(mem, 1))
		e.Want(unix.Mprotect(mem, unix.PROT_READ|unix.PROT_WRITE), unix.EACCES)
	},
}, "mapped")

func TestReadOnlyMappingCannotBeMadeWritable(t *testing.T) { readOnlyMapping(t) }

// held counts this process's descriptors and mappings of regions and grant tables.
func held(e *end) (n int) {
	text, err := os.ReadFile("/proc/self/maps")
	e.Check(err)
	entries, err := os.ReadDir("/proc/self/fd")
	e.Check(err)
	for _, entry := range entries {
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name()) // the directory's own has gone
		text = append(text, target...)
	}
	return bytes.Count(text, []byte("vader-region")) + bytes.Count(text, []byte("vader-grants"))
}

func churn(e *end) {
	for i := range 40 {
		region := e.Share(100, i%2 == 0, vader.ReadWrite)
		w := e.Attach()
		e.RoundTrip(w, 0, 100, 1)
		e.Sync()
		e.Check(region.Close())
		e.Check(w.Close())
	}
	if n := held(e); n != 2 {
		e.Fatalf("%d descriptors and mappings remain, where the two grant tables should", n)
	}
	e.Sync()
	e.Check(e.Endpoint.Close())
	if n := held(e); n != 0 {
		e.Fatalf("%d descriptors and mappings outlive the endpoint", n)
	}
}

var nothingLeft = checkEach(conformance.Case{Name: "Churn", A: churn, B: churn}, "all")

func TestRegionsAndWindowsLeaveNothingBehind(t *testing.T) { nothingLeft(t) }

var pastOneRequest = checkEach(conformance.Case{
	Name: "Large",
	A: func(e *end) {
		e.Share(19_000_000, false, vader.ReadWrite)
		e.Sync()
	},
	B: func(e *end) {
		e.RoundTrip(e.Attach(), 1, 19_000_000-1, 1)
		e.Sync()
	},
}, "emulated")

func TestEmulationMovesMoreThanOneRequestHolds(t *testing.T) { pastOneRequest(t) }

// frameSize is 64 MiB, or what a 32-bit process lends by default.
const frameSize = 16 << 20 << (strconv.IntSize / 64 * 2)

var largeFrame = checkEach(conformance.Case{
	Name: "Frame",
	A: func(e *end) {
		frame, err := e.Peer.Loan(e.Ctx, frameSize)
		e.Check(err)
		pattern.Fill(frame.Bytes(), 1)
		e.Check(e.Peer.SendBuffer(e.Ctx, 1, frame, frameSize))
	},
	B: func(e *end) {
		frame, status, err := e.Endpoint.RecvBuffer(e.Ctx, 1)
		e.Check(err)
		defer frame.Release()
		e.Check(pattern.Check(frame.Bytes(), 1))
		if lent := e.Endpoint.Stats().Received.ZeroCopy.Bytes; status.Len != frameSize || lent != frameSize {
			e.Fatalf("%d bytes came, %d of them on loan", status.Len, lent)
		}
	},
}, "all")

func TestLargeFrameCrossesWithoutACopy(t *testing.T) { largeFrame(t) }

var huge = flag.Bool("huge", false, "also move more than 2 GiB in one call, which takes 4 GiB of memory")

// hugeSize is more than the kernel moves in one call, where an int can say so.
const hugeSize = min(2<<30+100, math.MaxInt)

var hugeTransfer = checkEach(conformance.Case{
	Name: "Huge",
	A: func(e *end) {
		mem := mapAnonymous(e, hugeSize)
		register(e, mem)
		e.Sync()
		e.Check(pattern.Check(mem, 1))
		pattern.Fill(mem, 2)
		e.Sync()
		e.Sync()
		pattern.Fill(mem, 3)
		e.Check(e.Peer.Send(e.Ctx, 1, mem))
	},
	B: func(e *end) {
		w, buf := e.Attach(), mapAnonymous(e, hugeSize)
		pattern.Fill(buf, 1)
		e.Check(w.Put(e.Ctx, 0, buf))
		e.Sync()
		e.Sync()
		e.Check(w.Get(e.Ctx, 0, buf))
		e.Check(pattern.Check(buf, 2))
		e.Sync()
		_, err := e.Peer.Recv(e.Ctx, 1, buf)
		e.Check(err)
		e.Check(pattern.Check(buf, 3))
	},
}, "cma", "emulated")

func TestMoreThanTwoGiBInOneCall(t *testing.T) {
	if !*huge || math.MaxInt == math.MaxInt32 {
		t.Skip("runs with -huge, in a 64-bit process")
	}
	hugeTransfer(t)
}
