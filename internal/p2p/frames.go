package p2p

import (
	"encoding/binary"
	"fmt"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

// Version changes with any frame or shared layout. Peers must agree on it.
const Version = 1

// Frames on the message lane. Payload fields are 64-bit, little-endian.
const (
	kindEager transport.Kind = iota + 1 // word: tag; the message
	kindOffer                           // word: tag; id, size, address to pull from or 0
	kindAbort                           // word: the offer's id
	kindLoan                            // word: tag; offset, size, generation
)

// Frames on the control lane.
const (
	kindCredit transport.Kind = iota + transport.FirstControl // word: total cost received so far
	kindAccept                                                // word: id; "send the data"
	kindData                                                  // word: id; the message's next bytes
	kindPulled                                                // word: id; "I have copied it"
	kindCommit                                                // word: id; "then it is sent"
	kindCall                                                  // word: id and operation; target, two arguments
	kindPut                                                   // word: id and morePut; target, bytes
	kindGet                                                   // word: id; target, size
	kindGot                                                   // word: id and lastGot; the next bytes asked for
	kindReply                                                 // word: id, status and withFile; values, less trailing zeros
	kindArena                                                 // word: how much of the loan arena is mapped
)

const (
	idBits   = 48 // a word's higher bits hold an operation or status
	idMask   = 1<<idBits - 1
	withFile = 1 << 63 // in a reply: a file comes over the socket under this id
	morePut  = 1 << 63 // in a put: not its last fragment
	lastGot  = 1 << 63 // in a got: it ends the get, and no reply follows
	arenaID  = 1 << 63 // in a file's id: the loan arena, with its size

	targetSize = len(remote.Key{}) + 8 // a key and an offset

	// messageCost is what each message pays in credit besides its bytes.
	messageCost = 128
)

// fields is the payload of a small frame.
type fields struct {
	bytes [transport.MinPiece]byte
	n     int
}

func (f *fields) add(values ...uint64) *fields {
	for _, v := range values {
		binary.LittleEndian.PutUint64(f.bytes[f.n:], v)
		f.n += 8
	}
	return f
}

func (f *fields) addTarget(key *remote.Key, offset int64) *fields {
	f.n += copy(f.bytes[f.n:], key[:])
	return f.add(uint64(offset))
}

// field loads the i-th field of a payload, once.
func field(payload []byte, i int) uint64 { return binary.LittleEndian.Uint64(payload[8*i:]) }

func parseTarget(payload []byte) (key remote.Key, offset int64) {
	return remote.Key(payload), int64(field(payload, len(key)/8))
}

// hasFields reports whether p is a whole frame of n fields.
func hasFields(p *transport.Piece, n int) bool { return p.Len == 8*n && len(p.Data) == p.Len }

func violation(what string) error { return fmt.Errorf("%w: %s", transport.ErrProtocol, what) }
