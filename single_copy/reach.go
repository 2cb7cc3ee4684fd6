package single_copy

import (
	"errors"

	"github.com/vaderipc/vader/internal/cpu"
	"github.com/vaderipc/vader/xpmem"
)

// A reach is a mechanism that gets at one region without its owner's help. Its
// caller has checked bounds, access and the grant. After an error the owner is
// asked instead.
type reach interface {
	mechanism() Mechanism
	move(offset int64, data []byte, put bool) error
	atomic(offset int64, op Op, a, b uint64) (old uint64, err error)
	close() error
}

// mapping is a region's memory file, mapped here.
type mapping []byte

func (mapping) mechanism() Mechanism { return Mapped }

func (m mapping) move(offset int64, data []byte, put bool) error {
	dst, src := data, []byte(m[offset:])
	if put {
		dst, src = src, dst
	}
	if len(data) > pieceSize {
		cpu.CopyVast(dst, src)
	} else {
		cpu.Copy(dst, src)
	}
	return nil
}

func (m mapping) atomic(offset int64, op Op, a, b uint64) (uint64, error) {
	return apply(wordAt(m, offset), op, a, b), nil
}

// close leaves the memory mapped: it outlives the connection, for Window.Bytes.
func (mapping) close() error { return nil }

// attachment is a mapping by XPMEM, which can vanish in mid-copy.
type attachment struct{ *xpmem.Attachment }

func (attachment) mechanism() Mechanism { return XPMEM }

func (x attachment) move(offset int64, data []byte, put bool) error {
	return x.Use(func(mem []byte) { _ = mapping(mem).move(offset, data, put) })
}

func (x attachment) atomic(offset int64, op Op, a, b uint64) (old uint64, err error) {
	err = x.Use(func(mem []byte) { old = apply(wordAt(mem, offset), op, a, b) })
	return old, err
}

func (x attachment) close() error { return x.Close() }

// crossMemory has the kernel copy to and from the region's address.
type crossMemory struct {
	peer    *Peer
	address uint64
}

func (*crossMemory) mechanism() Mechanism { return CMA }

func (c *crossMemory) move(offset int64, data []byte, put bool) error {
	return c.peer.crossCopy(c.address+uint64(offset), data, put)
}

func (*crossMemory) atomic(int64, Op, uint64, uint64) (uint64, error) {
	return 0, errors.ErrUnsupported
}

func (*crossMemory) close() error { return nil }
