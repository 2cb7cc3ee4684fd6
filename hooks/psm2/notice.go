package psm2

import "encoding/binary"

// flags say what a notice is for.
type flags uint64

const (
	arrival  flags = 1 << iota // ring once more than Seen pieces have been sent
	room                       // ring once more than Credited has been granted
	ring                       // wake up
	farewell                   // the sender has closed, after Sent pieces
)

// A notice is the one record that travels on the socket, in little-endian.
type notice struct {
	Flags                flags
	Sent, Seen, Credited uint64
}

const noticeSize = 32

func (n notice) encode(record *[noticeSize]byte) {
	for i, field := range [...]uint64{uint64(n.Flags), n.Sent, n.Seen, n.Credited} {
		binary.LittleEndian.PutUint64(record[8*i:], field)
	}
}

func decodeNotice(record *[noticeSize]byte) notice {
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(record[8*i:]) }
	return notice{flags(field(0)), field(1), field(2), field(3)}
}

// add merges a later notice into n. It keeps the earliest counts, so that
// nothing since the first arm is missed.
func (n *notice) add(later notice) {
	if n.Flags&arrival == 0 {
		n.Seen = later.Seen
	}
	if n.Flags&room == 0 {
		n.Credited = later.Credited
	}
	n.Flags |= later.Flags
}
