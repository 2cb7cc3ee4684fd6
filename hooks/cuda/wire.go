package cuda

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vaderipc/vader"
)

// The hook's own tags have 0xC0DA in their top 16 bits. The low bits of an
// answer's or a verdict's tag hold the number of its offer.
const (
	offerBits = 44

	tagRequest vader.Tag = (0xC0DA-1<<16)<<48 + (iota-1)<<offerBits
	tagReply
	tagAnswer
	tagVerdict
)

func checkTag(tag vader.Tag) error {
	if tag>>48 == tagRequest>>48 {
		return fmt.Errorf("cuda: tag %d is reserved for the hook", tag)
	}
	return nil
}

// An operation is what a request asks of a region's owner, or of an importer.
type operation uint32

const (
	opDescribe operation = iota + 1 // Key; the reply's payload is a grant
	opRead                          // Key, Offset, Len; the reply's payload is the data
	opWrite                         // Key, Offset; the payload is the data
	opForget                        // Base, Epoch: close that allocation's handle
)

// A status is the outcome of a request. It indexes statusErrors.
type status uint32

var errPeerDriver = errors.New("cuda: a driver call failed in the peer")

var statusErrors = [...]error{nil, vader.ErrRevoked, vader.ErrRange, vader.ErrAccess, errPeerDriver}

func statusOf(err error) status {
	for s, known := range statusErrors {
		if errors.Is(err, known) {
			return status(s)
		}
	}
	return statusOf(errPeerDriver)
}

// A header starts each request and reply. All on the wire is little-endian.
type header struct {
	ID          uint64 // a reply has its request's
	Op          operation
	Status      status
	Key         vader.Key
	Offset, Len int64
	Base        Pointer
	Epoch       uint64
}

const headerSize = 64

// A packet is a request or a reply.
type packet struct {
	header
	payload []byte
	buffer  *buffer // holds payload, if not nil
}

// A sharing says whether a grant holds an IPC handle, or why not.
type sharing uint32

const (
	shared sharing = iota
	hostMemory
	notExportable
	notNeighbour
	turnedOff
)

func (s sharing) String() string {
	switch s {
	case hostMemory:
		return "one end is host memory"
	case notExportable:
		return "the driver cannot export the memory: it is managed, pooled or mapped"
	case notNeighbour:
		return "the peer is not a process of this user on this host"
	case turnedOff:
		return "Config.NoIPC is set at one end"
	}
	return fmt.Sprintf("reason %d", uint32(s))
}

// A grant describes a region to one peer.
type grant struct {
	Len     int64
	Access  uint32
	Sharing sharing

	// The rest is set only if the region is shared.
	Epoch    uint64  // the grant is void once an opForget has a later one
	Base     Pointer // of the allocation, in the owner
	BufferID uint64
	Offset   uint64 // of the region in the allocation
	Handle   ipcHandle
}

// An offer stands in for a large message, under the message's own tag.
type offer struct {
	Magic  [16]byte
	Number uint64
	Key    vader.Key
	Grant  grant
}

var (
	offerMagic = [16]byte([]byte("\xC0\xDAvader cuda 1\xDA\xC0"))
	offerSize  = binary.Size(offer{})
)

func isOffer(msg []byte) bool { return len(msg) == offerSize && bytes.HasPrefix(msg, offerMagic[:]) }

func (o *offer) tag(kind vader.Tag) vader.Tag { return kind | vader.Tag(o.Number&(1<<offerBits-1)) }

func encode[T header | grant | offer](value *T) []byte {
	msg, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		panic(err) // each T has a fixed size
	}
	return msg
}

// decode fills value from the start of msg, and returns the rest.
func decode[T header | grant | offer](msg []byte, value *T) ([]byte, error) {
	n, err := binary.Decode(msg, binary.LittleEndian, value)
	if err != nil {
		return nil, violation("a message of only %d bytes", len(msg))
	}
	return msg[n:], nil
}

func violation(format string, number int) error {
	return fmt.Errorf("cuda: the peer sent "+format+": %w", number, vader.ErrProtocol)
}
