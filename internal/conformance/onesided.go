package conformance

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

// OneSided returns the cases for the promises about regions and windows. Each
// comes twice: for memory from Alloc, and for registered heap memory.
func OneSided() []Case {
	var cases []Case
	for _, m := range []memory{allocated, registered} {
		for _, c := range slices.Concat(m.transferCases(), m.lifetimeCases()) {
			c.Name += "_" + string(m)
			cases = append(cases, c)
		}
	}
	return cases
}

// A memory is a way to come by a region. In its cases A is the owner.
type memory string

const (
	allocated  memory = "allocated"
	registered memory = "registered"
)

func (m memory) transferCases() []Case {
	return []Case{
		{Name: "PutAndGetEverySize", A: m.lendWhileIdle, B: putAndGetEverySize},
		{Name: "PutPrecedesLaterSend", A: m.checkOnNotice, B: putThenNotify},
		{Name: "AtomicsAreExact", A: m.countAlongside, B: countFromEverywhere},
		{Name: "BadInputChangesNothing", A: m.offerToAbuse, B: giveBadInput},
		both("TransfersDwarfThePool", twoFragments, m.transferBothWays),
		{Name: "BacklogStopsNoPut", A: m.ignoreMessages, B: putPastBacklog},
		{Name: "OperationsDoNotAllocate", Needs: Processes | NoAllocation, A: m.lendUntilSync, B: countWindowAllocations},
	}
}

// Share makes a zeroed region and tells the other end its key, for [End.Attach].
// Registered memory starts in mid-page.
func (e *End) Share(size int, alloc bool, access vader.Access) *vader.Region {
	var region *vader.Region
	var err error
	if alloc {
		region, err = e.Endpoint.Alloc(size, access)
	} else {
		region, err = e.Endpoint.Register(make([]byte, size+48)[24:][:size], access)
	}
	e.Check(err)
	e.Cleanup(func() { e.Check(region.Close()) })
	e.TellKey(region.Key())
	return region
}

func (m memory) share(e *End, size int) *vader.Region {
	return e.Share(size, m == allocated, vader.ReadWrite)
}

// TellKey tells the other end a key, for [End.Attach].
func (e *End) TellKey(key vader.Key) { e.Tell(hex.EncodeToString(key[:])) }

// HearKey waits for the key that the other end tells.
func (e *End) HearKey() (key vader.Key) {
	_, err := hex.Decode(key[:], []byte(e.Hear()))
	e.Check(err)
	return key
}

// Attach opens a window on the next region that the other end shares.
func (e *End) Attach() *vader.Window { return e.attach(e.Peer, e.HearKey()) }

func (e *End) attach(peer *vader.Peer, key vader.Key) *vader.Window {
	w, err := peer.Attach(e.Ctx, key)
	e.Check(err)
	e.Cleanup(func() { e.Check(w.Close()) })
	return w
}

// RoundTrip puts a pattern, gets it back and checks it.
func (e *End) RoundTrip(w *vader.Window, offset int64, size int, seed uint64) {
	data := pattern.New(seed, size)
	e.Check(w.Put(e.Ctx, offset, data))
	clear(data)
	e.Check(w.Get(e.Ctx, offset, data))
	e.Check(pattern.Check(data, seed))
}

// meet is Sync by messages, which the race detector sees as ordering the
// owner's own use of a region and its library's.
func (e *End) meet() {
	e.send(message{9, 9, small})
	e.expect(9, message{9, 9, small})
}

func word(mem []byte, offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&mem[offset]))
}

// A span is a part of a region. A gap of untouched bytes precedes it.
type span struct{ offset, size int }

const gap = 3

func spans() (all []span, end int) {
	for _, edge := range []int{1, 8, 64, 4 << 10, 32 << 10, 64 << 10, 512 << 10} {
		for size := edge - 1; size <= edge+1; size++ {
			all = append(all, span{end + gap, size})
			end += gap + size
		}
	}
	const last = 1<<20 + 12345
	return append(all, span{end + gap, last}), end + gap + last
}

func (m memory) lendWhileIdle(e *End) {
	all, size := spans()
	mem := m.share(e, size).Bytes()
	for i, s := range all {
		pattern.Fill(mem[s.offset:][:s.size], uint64(i))
	}
	e.meet()
	e.Sync() // no call is made until B has finished
	e.meet()
	for i, s := range all {
		e.Check(pattern.Check(mem[s.offset:][:s.size], uint64(1000+i)))
		if before := mem[s.offset-gap : s.offset]; !bytes.Equal(before, make([]byte, gap)) {
			e.Fatalf("the bytes before offset %d became %x", s.offset, before)
		}
	}
}

func putAndGetEverySize(e *End) {
	all, size := spans()
	w := e.Attach()
	if w.Len() != int64(size) {
		e.Fatalf("the window has %d bytes, not %d", w.Len(), size)
	}
	e.meet()
	for i, s := range all {
		buf := make([]byte, s.size+2)
		e.Check(w.Get(e.Ctx, int64(s.offset), buf[1:][:s.size]))
		e.Check(pattern.Check(buf[1:][:s.size], uint64(i)))
		if buf[0] != 0 || buf[s.size+1] != 0 {
			e.Fatalf("a get of %d bytes wrote outside its slice", s.size)
		}
		e.RoundTrip(w, int64(s.offset), s.size, uint64(1000+i))
	}
	e.Sync()
	e.meet()
}

const notices = 120

func noticeSize(i int) int { return []int{8, 5000, 100_000}[i%3] }

func (m memory) checkOnNotice(e *End) {
	mem := m.share(e, 100_000).Bytes()
	for i := range notices {
		e.expect(1, message{1, i, 8})
		e.Check(pattern.Check(mem[:noticeSize(i)], uint64(i)))
		e.send(message{2, i, 8})
	}
}

func putThenNotify(e *End) {
	w := e.Attach()
	for i := range notices {
		data := pattern.New(uint64(i), noticeSize(i))
		e.Check(w.Put(e.Ctx, 0, data))
		clear(data) // it is the caller's again
		e.send(message{1, i, 8})
		e.expect(2, message{2, i, 8})
	}
}

// The words of the atomics case, and how much is done to them.
const (
	addWord, swapWord, casWord, ownWords = 0, 8, 16, 24
	counters, counts                     = 6, 100
)

func (m memory) countAlongside(e *End) {
	mem := m.share(e, ownWords+8*counters).Bytes()
	e.Connect()
	e.Sync()
	const ownCounts = 100 * counts
	for range ownCounts {
		word(mem, addWord).Add(1)
	}
	swappedOut := e.hearNumber()
	const total = counters * counts
	got := [...]uint64{word(mem, addWord).Load(), word(mem, swapWord).Load() + uint64(swappedOut), word(mem, casWord).Load()}
	if want := [...]uint64{total + ownCounts, total * (total + 1) / 2, total}; got != want {
		e.Fatalf("Add, Swap and CompareAndSwap came to %d, not %d", got, want)
	}
}

// countFromEverywhere uses a shared window, a second one and a second connection.
func countFromEverywhere(e *End) {
	key := e.HearKey()
	shared := e.attach(e.Peer, key)
	windows := [counters]*vader.Window{shared, shared, shared, shared, e.attach(e.Peer, key), e.attach(e.Connect(), key)}
	e.Sync()
	var swappedOut atomic.Uint64
	value := func(v uint64, err error) uint64 {
		e.Check(err)
		return v
	}
	e.Parallel(counters, func(i int) {
		w, own, guess := windows[i], int64(ownWords+8*i), uint64(0)
		for n := range uint64(counts) {
			value(w.Add(e.Ctx, addWord, 1))
			swappedOut.Add(value(w.Swap(e.Ctx, swapWord, uint64(i)*counts+n+1)))
			for want := ^guess; want != guess; {
				want = guess
				guess = value(w.CompareAndSwap(e.Ctx, casWord, want, want+1))
			}
			e.Check(w.Put(e.Ctx, own, binary.NativeEndian.AppendUint64(nil, n)))
			if old := value(w.Add(e.Ctx, own, math.MaxUint64)); old != n {
				e.Fatalf("put %d in a word, and Add found %d", n, old)
			}
		}
	})
	e.tellNumber(int(swappedOut.Load()))
}

const abusedSize = 1<<20 + 4

func (m memory) offerToAbuse(e *End) {
	mems := [][]byte{m.share(e, abusedSize).Bytes(), e.Share(abusedSize, m == allocated, vader.ReadOnly).Bytes()}
	m.share(e, 0)
	for _, mem := range mems {
		pattern.Fill(mem, 7)
	}
	e.meet()
	e.meet()
	for _, mem := range mems {
		e.Check(pattern.Check(mem, 7))
	}
}

// atomicErrors tries each atomic at the offset.
func (e *End) atomicErrors(w *vader.Window, offset int64) []error {
	_, add := w.Add(e.Ctx, offset, 1)
	_, swap := w.Swap(e.Ctx, offset, 1)
	_, cas := w.CompareAndSwap(e.Ctx, offset, 0, 1)
	return []error{add, swap, cas}
}

// windowErrors tries every operation on size bytes at the offset.
func (e *End) windowErrors(w *vader.Window, offset int64, size int) []error {
	buf := make([]byte, size)
	return append(e.atomicErrors(w, offset), w.Put(e.Ctx, offset, buf), w.Get(e.Ctx, offset, buf))
}

func (e *End) wantAll(errs []error, want error) {
	for _, err := range errs {
		e.Want(err, want)
	}
}

func giveBadInput(e *End) {
	w, readOnly, empty := e.Attach(), e.Attach(), e.Attach()
	e.meet()
	for _, offset := range []int64{-1, -8, abusedSize - 4, abusedSize + 4, 1 << 32, math.MaxInt64 - 7, math.MinInt64} {
		e.wantAll(e.windowErrors(w, offset, 8), vader.ErrRange)
	}
	all := make([]byte, abusedSize)
	e.Want(w.Put(e.Ctx, 1, all), vader.ErrRange)
	e.Want(w.Put(e.Ctx, abusedSize+1, nil), vader.ErrRange)
	e.Check(w.Put(e.Ctx, abusedSize, nil))
	for offset := int64(1); offset < 8; offset++ {
		e.wantAll(e.atomicErrors(w, offset), vader.ErrRange)
	}
	e.wantAll(append(e.atomicErrors(readOnly, 0), readOnly.Put(e.Ctx, 0, all)), vader.ErrAccess)
	e.wantAll(e.windowErrors(empty, 0, 1), vader.ErrRange)
	e.Check(empty.Get(e.Ctx, 0, nil))
	_, err := e.Peer.Attach(e.Ctx, vader.Key{1})
	e.Want(err, vader.ErrRevoked)

	ended := e.endedContext()
	_, err = w.Add(ended, 0, 1)
	e.wantAll([]error{err, w.Put(ended, 0, all[:8]), w.Get(ended, 0, all[:8])}, ended.Err())

	e.Check(readOnly.Get(e.Ctx, 0, all))
	e.Check(pattern.Check(all, 7))
	e.meet()
}

func twoFragments(cfg *vader.Config) {
	cfg.FboxSize, cfg.EagerLimit, cfg.FragSize, cfg.PipelineDepth = 4<<10, 1<<10, 1<<10, 2
}

func (m memory) transferBothWays(e *End) {
	const size, movers = 200 << 10, 3
	m.share(e, movers*size)
	w := e.Attach()
	sent := e.Go(func() { e.send(message{1, 1, size}) })
	received := e.Go(func() { e.expect(1, message{1, 1, size}) })
	e.Parallel(movers, func(i int) { e.RoundTrip(w, int64(i*size), size, uint64(i)) })
	sent()
	received()
}

func (m memory) ignoreMessages(e *End) {
	m.share(e, large)
	for i := range e.hearNumber() {
		e.expect(1, message{1, i, medium})
	}
}

func putPastBacklog(e *End) {
	w := e.Attach()
	sent := e.fill(1, medium)
	e.RoundTrip(w, 0, large, 1)
	e.wantAll(e.atomicErrors(w, 0), nil)
	e.tellNumber(sent)
}

func (m memory) lendUntilSync(e *End) {
	m.share(e, hammerSize)
	e.Sync()
}

func countWindowAllocations(e *End) {
	w := e.Attach()
	for _, size := range []int{8, 4 << 10, 600 << 10} {
		buf := make([]byte, size)
		if allocations := testing.AllocsPerRun(30, func() {
			_, err := w.Add(e.Ctx, 0, 1)
			e.Check(err)
			e.Check(w.Put(e.Ctx, 0, buf))
			e.Check(w.Get(e.Ctx, 0, buf))
		}); allocations > 0 && !raceDetector {
			e.Fatalf("Add, Put and Get of %d bytes allocate %v times", size, allocations)
		}
	}
	e.Sync()
}
