package bench

import (
	"errors"
	"testing"
	"unsafe"
)

func TestCheckNoticesWrongData(t *testing.T) {
	for _, depth := range []depth{eachLine, eachByte} {
		for _, size := range []int{8, 63, 64, 71, 72, 5000} {
			buf, c := newBuffer(size, 3), content{depth, 7}
			c.write(buf)
			if err := c.check(buf, size); err != nil {
				t.Fatalf("depth %d, size %d: %v", depth, size, err)
			}
			short, stale := c.check(buf[1:], size), content{depth, 8}.check(buf, size)
			buf[(size-wordSize)/lineSize*lineSize]++ // in the last word that is written
			for _, err := range []error{short, stale, c.check(buf, size)} {
				if !errors.Is(err, errCorrupt) {
					t.Errorf("depth %d, size %d: got %v", depth, size, err)
				}
			}
		}
	}
}

func TestWritingStaysInsideTheBuffer(t *testing.T) {
	for size := range 2 * lineSize {
		buf := make([]byte, size+wordSize)
		content{eachLine, ^uint64(0)}.write(buf[:size])
		if [wordSize]byte(buf[size:]) != [wordSize]byte{} {
			t.Fatalf("size %d: wrote %v past the end", size, buf[size:])
		}
	}
}

func TestBuffersStartAtTheirOffset(t *testing.T) {
	for _, offset := range []int{0, 1, 4095} {
		if got := uintptr(unsafe.Pointer(&newBuffer(10, offset)[0])) % pageSize; got != uintptr(offset) {
			t.Errorf("offset %d, want %d", got, offset)
		}
	}
}
