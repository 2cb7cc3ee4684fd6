package single_copy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

// wire stands in for a connection: it calls the owner's handler directly.
type wire struct {
	mu     sync.Mutex
	owner  *Peer
	tamper func(remote.Request, *remote.Reply)
}

func (c *wire) Call(_ context.Context, req remote.Request) (remote.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := c.owner.Serve(req)
	if c.tamper != nil {
		c.tamper(req, &reply)
	}
	return reply, nil
}

func (c *wire) Move(_ context.Context, key remote.Key, offset int64, data []byte, put bool) (remote.Status, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mem, status := c.owner.Borrow(key, offset, len(data), put)
	if status == remote.OK {
		defer c.owner.Return()
		_ = mapping(mem).move(0, data, put)
	}
	return status, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRegistry(t *testing.T, mechanisms string) *Registry {
	r := must(NewRegistry(must(param.ParseSelection(mechanisms, Names())), slog.New(slog.DiscardHandler)))
	t.Cleanup(r.Close)
	return r
}

// connect returns a peer that attaches r's regions, and its wire to the owner.
func connect(t *testing.T, r *Registry, sameUser bool) (*Peer, *wire) {
	user, c := r.NewPeer(), &wire{owner: r.NewPeer()}
	facts := Facts{PID: os.Getpid(), SameHost: true, SameUser: sameUser}
	if sameUser {
		facts.Card = c.owner.Card()
	}
	user.Connect(c, facts)
	c.owner.Connect(nil, facts)
	t.Cleanup(func() { user.Close(io.EOF); c.owner.Close(io.EOF) })
	return user, c
}

func alloc(t *testing.T, r *Registry, writable bool) *Region {
	region := must(r.Alloc(64, writable))
	t.Cleanup(func() { want(t, region.Close(0), nil) })
	return region
}

func attach(t *testing.T, p *Peer, region *Region) *Window {
	w := must(p.Attach(t.Context(), region.Key()))
	t.Cleanup(func() { want(t, w.Close(), nil) })
	return w
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got error %v, want %v", err, target)
	}
}

func TestGrantLayout(t *testing.T) {
	var g grant
	got := [...]uintptr{unsafe.Offsetof(g.state), unsafe.Offsetof(g.crowd), unsafe.Sizeof(g), unsafe.Offsetof(tableLayout{}.marks), uintptr(tableSize)}
	if got != [...]uintptr{0, 8, 64, 1 << 20, 1<<20 + 16<<10} {
		t.Errorf("offsets and sizes are %d", got)
	}
}

// stall leaves a seat as it is when its writer stops in mid-operation.
func stall(t *testing.T, w *Window) (resume func()) {
	t.Helper()
	s := w.sit(true)
	if s == nil {
		t.Fatal("no seat at an open window")
	}
	procUnpin()
	return func() {
		procPin()
		s.leave()
	}
}

func TestSeatedWriterHoldsOnlyItsOwnRegionAndWindow(t *testing.T) {
	r := newRegistry(t, "")
	user, _ := connect(t, r, true)
	held, other := alloc(t, r, true), alloc(t, r, true)
	w, otherWindow := attach(t, user, held), attach(t, user, other)
	resume := stall(t, w)
	want(t, other.Close(0), nil)
	want(t, otherWindow.Close(), nil)
	want(t, held.Close(time.Millisecond), os.ErrDeadlineExceeded)

	closed := make(chan error)
	go func() { closed <- w.Close() }()
	select {
	case err := <-closed:
		t.Fatalf("the window was unmapped under its writer; Close returned %v", err)
	case <-time.After(20 * time.Millisecond):
	}
	resume()
	want(t, <-closed, nil)
	want(t, held.Close(0), nil)
}

func TestCloseWaitsForAStalledWriter(t *testing.T) {
	for name, c := range map[string]struct {
		ending   error
		readOnly bool
		want     error
	}{
		"connected":    {want: os.ErrDeadlineExceeded},
		"disconnected": {ending: io.EOF, want: os.ErrDeadlineExceeded},
		"dead":         {ending: transport.ErrPeerLost},
		"read-only":    {readOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegistry(t, "")
			user, wire := connect(t, r, true)
			region := alloc(t, r, !c.readOnly)
			w := attach(t, user, region)
			w.grant.crowd.Add(1)
			if c.ending != nil {
				wire.owner.Close(c.ending)
			}
			want(t, region.Close(time.Millisecond), c.want)
			if _, kept := pinned.Load(region); kept != (c.want != nil) || kept != (region.Bytes() != nil) {
				t.Errorf("pinned is %v, and the region has %d bytes", kept, len(region.Bytes()))
			}
			want(t, w.Get(t.Context(), 0, make([]byte, 8)), ErrRevoked)
			w.grant.crowd.Store(0)
			want(t, region.Close(0), nil)
			if len(r.orphans) != 0 || r.MappedBytes() != 0 {
				t.Errorf("%d tables and %d bytes remain", len(r.orphans), r.MappedBytes())
			}
		})
	}
}

func TestTablesOfStalledPeersAreBounded(t *testing.T) {
	r := newRegistry(t, "")
	region := alloc(t, r, true)
	for range maxOrphans {
		user, wire := connect(t, r, true)
		w := attach(t, user, region)
		t.Cleanup(stall(t, w))
		wire.owner.Close(io.EOF)
	}
	user, _ := connect(t, r, true)
	w := attach(t, user, region)
	want(t, w.Put(t.Context(), 0, []byte{1}), nil)
	if w.Bytes() != nil || len(r.orphans) != maxOrphans {
		t.Errorf("%d tables are kept, and the next window maps %d bytes", len(r.orphans), len(w.Bytes()))
	}
}

func TestWindowsBeyondTheTableAreEmulated(t *testing.T) {
	r := newRegistry(t, "")
	user, _ := connect(t, r, true)
	user.usedSlots = maxGrants - 1
	first, second := alloc(t, r, true), alloc(t, r, true)
	last, beyond := attach(t, user, first), attach(t, user, first)
	want(t, beyond.Put(t.Context(), 0, []byte{7}), nil)
	if beyond.Bytes() != nil || last.Bytes()[0] != 7 {
		t.Error("want the last window mapped and the next emulated")
	}
	want(t, last.Close(), nil)
	reused := attach(t, user, second)
	want(t, first.Close(0), nil)
	if want(t, reused.Put(t.Context(), 0, []byte{8}), nil); reused.Bytes() == nil {
		t.Error("a closed window's grant was not used again")
	}
}

func TestAnotherUserLearnsNoAddress(t *testing.T) {
	r := newRegistry(t, "")
	user, wire := connect(t, r, false)
	if attach(t, user, alloc(t, r, true)).Bytes() == nil {
		t.Error("an allocated region is not mapped")
	}
	heap := must(r.Register(make([]byte, 64), true))
	reply := wire.owner.Serve(remote.Request{Op: opAttach, Key: heap.Key(), Offset: 1, Args: [2]uint64{math.MaxUint64}})
	if o := parseOffer(&reply.Values); o != (offer{size: 64, writable: true}) || wire.owner.Expose(heap.Bytes()) != 0 {
		t.Errorf("the owner offers %+v", o)
	}
	if report := user.Report(); report.Mechanism != "emulated" || !strings.Contains(report.Reason, "another user") {
		t.Errorf("got %+v", report)
	}
}

func TestOwnerChecksEveryRequest(t *testing.T) {
	r := newRegistry(t, "")
	_, wire := connect(t, r, true)
	mem := pattern.New(1, 80)
	keys := []remote.Key{{}, must(r.Register(mem[:8], false)).Key(), must(r.Register(mem[9:64], true)).Key()}
	for offset := range int64(56) {
		if _, status := wire.owner.Borrow(keys[2], offset, int(56-offset), true); status == remote.OK {
			wire.owner.Return()
			t.Fatalf("one byte past the region was lent, from offset %d", offset)
		}
	}
	offsets := rapid.OneOf(rapid.Int64(), rapid.Int64Range(-2, 64))
	rapid.Check(t, func(t *rapid.T) {
		key, offset := rapid.SampledFrom(keys).Draw(t, "key"), offsets.Draw(t, "offset")
		for op := range uint8(opAttach + 2) {
			reply := wire.owner.Serve(remote.Request{Op: op, Key: key, Offset: offset, Args: [2]uint64{rapid.Uint64().Draw(t, "arg")}})
			closeFile(&reply.File)
		}
		if lent, status := wire.owner.Borrow(key, offset, int(offsets.Draw(t, "n")), true); status == remote.OK {
			clear(lent[:cap(lent)])
			wire.owner.Return()
		}
		if whole := pattern.New(1, 80); !bytes.Equal(mem[:9], whole[:9]) || !bytes.Equal(mem[64:], whole[64:]) {
			t.Fatalf("memory outside the writable region changed")
		}
	})
}

func TestFalseOffersAreNotMapped(t *testing.T) {
	for name, c := range map[string]struct {
		tamper func(*remote.Reply)
		want   error
	}{
		"longer than its file": {tamper: func(r *remote.Reply) { r.Values[0] = 1 << 20 }},
		"unsealed file": {tamper: func(r *remote.Reply) {
			closeFile(&r.File)
			r.File = must(os.CreateTemp(t.TempDir(), ""))
		}},
		"negative size":  {func(r *remote.Reply) { r.Values[0] = 1 << 63 }, transport.ErrProtocol},
		"unknown status": {func(r *remote.Reply) { r.Status = 99 }, transport.ErrProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegistry(t, "")
			user, wire := connect(t, r, false)
			wire.tamper = func(req remote.Request, reply *remote.Reply) {
				if req.Op == opAttach {
					c.tamper(reply)
				}
			}
			w, err := user.Attach(t.Context(), alloc(t, r, true).Key())
			if want(t, err, c.want); err == nil && (w.Bytes() != nil || w.Put(t.Context(), 0, []byte{1}) != nil) {
				t.Error("want a window that works by emulation")
			}
		})
	}
}

// A process that has been given the peer's id has another cookie, and nothing
// at the beacon's address.
func TestCMASparesAStranger(t *testing.T) {
	if err := Probe(CMA); err != nil {
		t.Skip(err)
	}
	mem := make([]byte, 8)
	region := must(newRegistry(t, "").Register(mem, true)) // keeps mem off the stack
	stranger := process{os.Getpid(), ownIdentity()}
	stranger.Cookie[0]++
	want(t, stranger.copy(addressOf(region.Bytes()), make([]byte, 8), false), errStranger)
	stranger.Beacon = 8
	if want(t, stranger.copy(addressOf(region.Bytes()), []byte{1}, true), errStranger); mem[0] != 0 {
		t.Error("the stranger's memory was written")
	}
}

func TestRefusalMovesOnePeerAlone(t *testing.T) {
	if err := Probe(CMA); err != nil {
		t.Skip(err)
	}
	r := newRegistry(t, "^xpmem")
	refused, _ := connect(t, r, true)
	other, _ := connect(t, r, true)
	refused.Report()
	refused.giveUp(CMA, os.ErrPermission)
	if a, b := refused.Report(), other.Report(); a.Mechanism != "emulated" || b.Mechanism != "cma" {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestCountersAreExact(t *testing.T) {
	r := newRegistry(t, "mapped,emulated")
	user, _ := connect(t, r, true)
	mapped, heap := attach(t, user, alloc(t, r, true)), attach(t, user, must(r.Register(make([]byte, 64), true)))
	var workers sync.WaitGroup
	for i, w := range []*Window{mapped, mapped, heap} {
		workers.Go(func() {
			for range 1000 {
				want(t, w.Put(t.Context(), int64(16*i+8), make([]byte, 3)), nil)
				want(t, w.Get(t.Context(), int64(16*i+8), make([]byte, 5)), nil)
				must(w.Atomic(t.Context(), 0, Add, 1, 0))
			}
		})
	}
	workers.Wait()
	expected := Counters{
		Puts:        [NumMechanisms]Count{Mapped: {2000, 6000}, Emulated: {1000, 3000}},
		Gets:        [NumMechanisms]Count{Mapped: {2000, 10000}, Emulated: {1000, 5000}},
		Atomics:     [NumMechanisms]Count{Mapped: {2000, 16000}, Emulated: {1000, 8000}},
		MappedBytes: 64,
	}
	for range 2 {
		if got := user.Counters(); got != expected {
			t.Errorf("got %+v, want %+v", got, expected)
		}
		want(t, mapped.Close(), nil)
		expected.MappedBytes = 0
	}
}

func TestDemandedMechanismMustBePresent(t *testing.T) {
	if Probe(XPMEM) == nil {
		t.Skip("applies only where XPMEM is absent")
	}
	_, err := NewRegistry(must(param.ParseSelection("xpmem,emulated", Names())), slog.Default())
	if want(t, err, errors.ErrUnsupported); !strings.Contains(err.Error(), "xpmem was demanded") {
		t.Errorf("%q does not name the mechanism", err)
	}
}
