package ring

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func alignedBytes(n int) []byte {
	mem := make([]byte, n+Align)
	skip := int(-uintptr(unsafe.Pointer(&mem[0])) % Align)
	return mem[skip : skip+n]
}

type fataler interface{ Fatal(...any) }

func newRing(t fataler, capacity int, start uint32) (*Producer, *Consumer, *atomic.Uint32) {
	area, err := NewArea(alignedBytes(Size(capacity)))
	if err != nil {
		t.Fatal(err)
	}
	cursor := new(atomic.Uint32)
	cursor.Store(start)
	p, c := NewProducer(area, cursor, start), NewConsumer(area, cursor, start)
	return &p, &c, cursor
}

func TestLayoutIsFixed(t *testing.T) {
	var p prefix
	if prefixSize != 16 || unsafe.Offsetof(p.header) != 0 || unsafe.Offsetof(p.word) != 8 {
		t.Errorf("prefix has %d bytes, header at %d, word at %d", prefixSize, unsafe.Offsetof(p.header), unsafe.Offsetof(p.word))
	}
}

func TestBadAreasAreRefused(t *testing.T) {
	for name, mem := range map[string][]byte{
		"empty":            nil,
		"no overhang":      alignedBytes(1024),
		"not a power":      alignedBytes(Size(768)),
		"too small":        alignedBytes(Size(128)),
		"badly positioned": alignedBytes(Size(1024) + 8)[8:],
	} {
		if _, err := NewArea(mem); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

// decoy returns a payload that holds, wherever a record might start on the next
// lap, a header that would be valid there.
func decoy(p *Producer, size int, salt byte) []byte {
	payload := bytes.Repeat([]byte{salt}, size)
	for at := Align - prefixSize; at+8 <= size; at += Align {
		position := uint32(p.Position()) + uint32(prefixSize+at) + p.capacity
		binary.NativeEndian.PutUint64(payload[at:], uint64(stamp(position)|8))
	}
	return payload
}

func TestRingBehavesAsAQueue(t *testing.T) {
	type record struct {
		payload []byte
		meta    uint32
		word    uint64
	}
	rapid.Check(t, func(t *rapid.T) {
		capacity := MinCapacity << rapid.IntRange(0, 4).Draw(t, "doublings")
		start := -uint32(rapid.IntRange(0, 40).Draw(t, "lines before the wrap")) * Align
		p, c, _ := newRing(t, capacity, start)
		var queue []record
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				size := rapid.IntRange(0, p.MaxPayload()).Draw(t, "size")
				if !p.HasRoom(1, size) {
					if len(queue) == 0 {
						t.Fatalf("a drained ring has no room for %d bytes", size)
					}
					return
				}
				r := record{decoy(p, size, byte(len(queue))), rapid.Uint32().Draw(t, "meta"), rapid.Uint64().Draw(t, "word")}
				copy(p.Payload(size), r.payload)
				p.Commit(size, r.meta, r.word)
				queue = append(queue, r)
			},
			"read": func(t *rapid.T) {
				payload, meta, word, ok := c.Peek()
				if ok != (len(queue) > 0) || c.Empty() == ok {
					t.Fatalf("Peek = %v and Empty = %v with %d records queued", ok, c.Empty(), len(queue))
				}
				if !ok {
					return
				}
				if want := queue[0]; !bytes.Equal(payload, want.payload) || meta != want.meta || word != want.word {
					t.Fatalf("got %v, want %v", record{payload, meta, word}, want)
				}
				if queue = queue[1:]; c.Consume(len(payload)) {
					c.Publish()
				}
			},
			"zero what is unused": func(*rapid.T) {
				for _, mem := range p.Unused() {
					clear(mem)
				}
			},
			"": func(t *rapid.T) {
				if err := errors.Join(p.Err(), c.Err()); err != nil {
					t.Fatal(err)
				}
			},
		})
	})
}

func TestRecordsCrossBetweenGoroutinesWhole(t *testing.T) {
	const records = 200_000
	p, c, _ := newRing(t, 1024, 1<<32-4*Align)
	var stop atomic.Bool
	defer stop.Store(true)
	go func() {
		for i := range records {
			size := i % (p.MaxPayload() + 1)
			for !p.HasRoom(1, size) {
				if runtime.Gosched(); stop.Load() {
					return
				}
			}
			for at, payload := 0, p.Payload(size); at < size; at++ {
				payload[at] = byte(i)
			}
			p.Commit(size, uint32(i), uint64(i))
		}
	}()
	for i := 0; i < records; {
		payload, meta, word, ok := c.Peek()
		if !ok {
			if runtime.Gosched(); c.Err() != nil {
				t.Fatalf("record %d: %v", i, c.Err())
			}
			continue
		}
		if size := i % (c.MaxPayload() + 1); meta != uint32(i) || word != uint64(i) || len(payload) != size || bytes.Count(payload, []byte{byte(i)}) != size {
			t.Fatalf("record %d came as meta %d, word %d, payload %v", i, meta, word, payload)
		}
		if i++; c.Consume(len(payload)) {
			c.Publish()
		}
	}
}

func TestImpossibleValuesAreCorruption(t *testing.T) {
	for name, header := range map[string]uint64{
		"wrong stamp":   uint64(stamp(Align)),
		"one byte over": uint64(stamp(0) | (1024/4 - uint32(prefixSize) + 1)),
	} {
		_, c, _ := newRing(t, 1024, 0)
		c.prefixAt(0).header = header
		if _, _, _, ok := c.Peek(); ok || !errors.Is(c.Err(), ErrCorrupt) {
			t.Errorf("%s: ok %v, error %v", name, ok, c.Err())
		}
	}
	p, _, cursor := newRing(t, 1024, 0)
	p.Commit(0, 0, 0)
	cursor.Store(2 * Align)
	if read := p.Consumed(); read != 0 || !errors.Is(p.Err(), ErrCorrupt) {
		t.Errorf("a cursor past the producer gave position %d, error %v", read, p.Err())
	}
}
