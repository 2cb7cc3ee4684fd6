package shmlink

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/transport"
)

var geometry = NewGeometry(smallCapacity, 8<<10, 8<<10, 2)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newPair returns the two ends of a link, each with its own mapping.
func newPair(t *testing.T) (ends [2]*Link) {
	size := SegmentSize(geometry, geometry)
	segment, file, err := shm.Create("fuzz", size, shm.ReadWrite)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	segments := [2]*shm.Segment{segment, must(shm.Map(file, size, shm.ReadWrite))}
	for i, fd := range must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) {
		socket := os.NewFile(uintptr(fd), "socket")
		conn := must(net.FileConn(socket)).(*net.UnixConn)
		_ = socket.Close()
		ends[i] = must(New(conn, segments[i], Options{Local: geometry, Remote: geometry, Dialer: i == 0, Budget: fbox.NewBudget(1, 1)}))
		t.Cleanup(func() { _ = ends[i].Close(context.Background()) })
	}
	return ends
}

// A fuzzed record is its meta value, the size of its payload, and that payload's first bytes.
const fuzzedRecordSize = 4 + 1 + referenceSize

func fuzzedRecord(meta uint32, size byte, offset, length uint32) []byte {
	order := binary.LittleEndian
	return order.AppendUint32(order.AppendUint32(append(order.AppendUint32(nil, meta), size), offset), length)
}

// FuzzRecords lets a peer publish any records in a sound ring. Every piece must
// lie in its pool and continue its frame, or else the link must fail.
func FuzzRecords(f *testing.F) {
	const frame = 1 | 256<<lenShift | inFragment
	end := geometry.PoolSize
	f.Add(fuzzedRecord(1|8<<lenShift, 8, 0, 0))
	f.Add(append(fuzzedRecord(frame, 8, 64, 128), fuzzedRecord(frame, 8, 192, 128)...))
	f.Add(append(fuzzedRecord(frame, 8, 64, 128), fuzzedRecord(frame+1, 8, 192, 128)...))
	f.Add(append(fuzzedRecord(fbox.Jump, 0, 0, 0), fuzzedRecord(1, 0, 0, 0)...))
	f.Add(fuzzedRecord(frame, 8, 64, 257))
	f.Add(fuzzedRecord(frame, 8, end-256, 256))
	f.Add(fuzzedRecord(frame+1<<lenShift, 8, end-256, 257))
	f.Fuzz(func(t *testing.T, input []byte) {
		ends := newPair(t)
		w, link := &ends[0].writers[transport.Messages], ends[1]
		for ; len(input) >= fuzzedRecordSize && w.HasRoom(1, int(input[4])); input = input[fuzzedRecordSize:] {
			copy(w.Payload(int(input[4])), input[5:fuzzedRecordSize])
			w.Commit(int(input[4]), binary.LittleEndian.Uint32(input), 0)
		}
		link.Scan(func(*transport.Piece) {})
		var last transport.Piece
		for p := link.Peek(transport.Messages); p != nil; p = link.Peek(transport.Messages) {
			opens := last.Last() && p.Offset == 0 && len(p.Data) >= min(p.Len, transport.MinPiece)
			continues := !last.Last() && p.Offset == last.Offset+len(last.Data) && p.Kind == last.Kind && p.Len == last.Len
			if !opens && !continues || p.Offset+len(p.Data) > p.Len || p.Len > transport.MaxFrame {
				t.Fatalf("%d bytes at %d of %d follow %d at %d of %d", len(p.Data), p.Offset, p.Len, len(last.Data), last.Offset, last.Len)
			}
			if r := &link.readers[transport.Messages]; r.inFragment && !within(p.Data, r.pool) {
				t.Fatalf("a piece of %d bytes lies outside the pool", len(p.Data))
			}
			last = *p
			link.Consume()
		}
		if !link.readers[transport.Messages].Empty() {
			ends[0].Nudge() // or a link that had not failed would wait for ever
			if err := link.Wait(); !errors.Is(err, transport.ErrProtocol) {
				t.Fatalf("a record was refused, and Wait gives %v", err)
			}
		}
	})
}

func within(part, whole []byte) bool {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(whole)))
	return offset <= uintptr(len(whole)) && uintptr(len(part)) <= uintptr(len(whole))-offset
}
