package socklink

import (
	"encoding/binary"
	"fmt"

	"github.com/vaderipc/vader/transport"
)

// headerSize is the size of a header on the wire, in little-endian order:
//
//	0      8        12     13     14         15
//	| word | length | kind | rail | farewell | 0 |
const headerSize = 16

// A header announces a frame. All headers travel on rail 0, which fixes their
// order; the payload follows on the rail that the header names.
type header struct {
	word     uint64
	length   int
	kind     transport.Kind
	rail     int
	farewell bool // not a frame: the sender has closed
}

func (h header) encode(b *[headerSize]byte) {
	*b = [headerSize]byte{12: byte(h.kind), 13: byte(h.rail)}
	binary.LittleEndian.PutUint64(b[0:], h.word)
	binary.LittleEndian.PutUint32(b[8:], uint32(h.length))
	if h.farewell {
		b[14] = 1
	}
}

func decodeHeader(b []byte, rails int) (header, error) {
	length, rail := binary.LittleEndian.Uint32(b[8:]), int(b[13])
	switch {
	case length > transport.MaxFrame:
		return header{}, fmt.Errorf("%w: a frame of %d bytes exceeds %d", transport.ErrProtocol, length, transport.MaxFrame)
	case rail >= rails:
		return header{}, fmt.Errorf("%w: a frame names socket %d of %d", transport.ErrProtocol, rail, rails)
	case b[14] > 1 || b[15] != 0:
		return header{}, fmt.Errorf("%w: a frame has unknown flags", transport.ErrProtocol)
	}
	return header{
		word:     binary.LittleEndian.Uint64(b),
		length:   int(length),
		kind:     transport.Kind(b[12]),
		rail:     rail,
		farewell: b[14] == 1,
	}, nil
}
