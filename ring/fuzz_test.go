package ring_test

import (
	"encoding/binary"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/vaderipc/vader/ring"
)

// FuzzRingMemory lets a peer write the ring and the cursor. Whatever it writes,
// neither end leaves the ring's memory or loses count.
func FuzzRingMemory(f *testing.F) {
	const capacity = ring.MinCapacity
	for _, size := range []uint64{0, 48, 49, 1<<24 - 1} {
		f.Add(binary.NativeEndian.AppendUint64(nil, 0x80<<24|size), uint32(0), uint32(size))
		f.Add(binary.NativeEndian.AppendUint64(nil, 0xff<<24|size), ^uint32(0), uint32(size))
	}
	f.Fuzz(func(t *testing.T, written []byte, start, cursor uint32) {
		start &^= ring.Align - 1
		backing := make([]byte, ring.Size(capacity)+ring.Align)
		skip := int(-uintptr(unsafe.Pointer(&backing[0])) % ring.Align)
		mem := backing[skip : skip+ring.Size(capacity) : skip+ring.Size(capacity)]
		area, err := ring.NewArea(mem)
		if err != nil {
			t.Fatal(err)
		}
		copy(mem, written[copy(mem[start%capacity:], written):])

		var shared atomic.Uint32
		consumer := ring.NewConsumer(area, &shared, start)
		for range 2 * capacity / ring.Align {
			payload, _, _, ok := consumer.Peek()
			if !ok {
				if consumer.Empty() == (consumer.Err() != nil) {
					t.Fatalf("no record, yet Empty is %v and Err is %v", consumer.Empty(), consumer.Err())
				}
				break
			}
			if cap(payload) > area.MaxPayload() {
				t.Fatalf("a payload of %d bytes, where %d is the most", cap(payload), area.MaxPayload())
			}
			consumer.Consume(len(payload))
		}

		producer := ring.NewProducer(area, &shared, start)
		shared.Store(start + cursor)
		for records := 0; producer.HasRoom(1, area.MaxPayload()); records++ {
			clear(producer.Payload(area.MaxPayload()))
			producer.Commit(area.MaxPayload(), 0, 0)
			if producer.Consumed() > producer.Position() || records > 2*capacity/ring.Align {
				t.Fatalf("after %d records, %d bytes are consumed of %d", records, producer.Consumed(), producer.Position())
			}
			producer.Unused()
		}
	})
}
