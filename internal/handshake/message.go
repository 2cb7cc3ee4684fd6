package handshake

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"

	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/printable"
	"github.com/vaderipc/vader/internal/shmlink"
	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/transport"
)

const (
	magic = "VADR"
	// prefixSize covers the magic and the version, which no version may move.
	prefixSize = len(magic) + 2
	maxText    = 2 * transport.MaxAddress
)

// A kind is a message's place in the conversation. D is the dialer, L the listener.
type kind uint8

const (
	kindRefusal kind = iota + 1 // either, at any time; Code indexes Refusals
	kindLocate                  // D, first on TCP; Token is a rendezvous, or zero
	kindLocated                 // L: it has called at the rendezvous, or Code says why not
	kindMoved                   // D: the call came, or Code says why not
	kindJoin                    // D, first on a further TCP socket; Token is the session, Index the rail
	kindJoined                  // L
	kindHello                   // D: Terms, and its hooks in the text
	kindOffer                   // L: the address of D's hook at Index, or Code says why not
	kindAddress                 // D: its own, or Code says why not
	kindVerdict                 // both: Connect succeeded, or Code says why not
	kindAnswer                  // L: Terms, its hooks, and a segment or why not; Token is the session
	kindConfirm                 // D: it has mapped the segment, or Code says why not
)

// A token is random, and known only to the two ends.
type token [32]byte

// A Card tells a peer how to reach this process's memory.
type Card = [64]byte

// terms are what each end tells the other about itself.
type terms struct {
	MaxMessage, MaxUnreceived int64
	MaxPending                int32
	Geometry                  shmlink.Geometry
	Card                      Card
	SharedMemory              bool   // it allows that
	Socket                    bool   // it allows the connection to stay on this socket
	Willing                   uint16 // a bit for each of its hooks that accepts this route
}

func (t *terms) limits() p2p.Limits {
	return p2p.Limits{MaxMessage: t.MaxMessage, MaxUnreceived: t.MaxUnreceived, MaxPending: int(t.MaxPending)}
}

// head is the fixed part of every message, in little-endian order. Reading it
// takes one system call, and never a byte of what follows the handshake.
type head struct {
	Magic   [len(magic)]byte
	Version uint16
	Kind    kind
	Code    uint8
	Index   uint8
	Rails   uint8 // in a confirmation, a bit for each rail that joined
	Token   token
	Terms   terms
	TextLen uint16
	WhyLen  uint16
}

var headSize = binary.Size(head{})

// A message is a head, followed by its text and then its explanation.
type message struct {
	head
	text string
	why  string   // explains a Code
	file *os.File // travels only over a Unix socket, and only with an answer
}

func newMessage(k kind) *message { return &message{head: head{Kind: k}} }

func (m *message) encode() []byte {
	why := m.why[:min(len(m.why), maxText)]
	m.Magic, m.Version = [len(magic)]byte([]byte(magic)), p2p.Version
	m.TextLen, m.WhyLen = uint16(len(m.text)), uint16(len(why))
	data := make([]byte, 0, headSize+len(m.text)+len(why))
	data, _ = binary.Append(data, binary.LittleEndian, &m.head) // a head has a fixed size
	return append(append(data, m.text...), why...)
}

// writeMessage sends m. The caller still owns m's file.
func writeMessage(conn net.Conn, m *message) error {
	if unix, ok := conn.(*net.UnixConn); ok && m.file != nil {
		return shm.Send(unix, m.encode(), m.file)
	}
	_, err := conn.Write(m.encode())
	return err
}

// readMessage reads one message. It refuses a stranger by its first bytes,
// without waiting for more.
func readMessage(r io.Reader) (*message, error) {
	data := make([]byte, headSize)
	for have := 0; have < len(data); {
		n, err := io.ReadAtLeast(r, data[have:], 1)
		if err != nil {
			if have > 0 && errors.Is(err, io.EOF) {
				err = refuse(malformed, "the handshake was cut short")
			}
			return nil, err
		}
		have += n
		if err := checkPrefix(data[:have]); err != nil {
			return nil, err
		}
	}
	m := new(message)
	if _, err := binary.Decode(data, binary.LittleEndian, &m.head); err != nil {
		return nil, err
	}
	if m.TextLen > maxText || m.WhyLen > maxText {
		return nil, refuse(malformed, "a handshake message has over %d bytes of text", maxText)
	}
	data = make([]byte, m.TextLen+m.WhyLen)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	m.text, m.why = string(data[:m.TextLen]), printable.Text(string(data[m.TextLen:]))
	return m, nil
}

func checkPrefix(data []byte) error {
	const tlsHandshake = 0x16
	if data[0] == tlsHandshake {
		return refuse(unauthenticated, "the dialer uses a secret or TLS, and the listener plain text")
	}
	if n := min(len(data), len(magic)); !bytes.Equal(data[:n], []byte(magic)[:n]) {
		return refuse(malformed, "the other end does not speak vader")
	}
	if len(data) >= prefixSize {
		if v := binary.LittleEndian.Uint16(data[len(magic):]); v != p2p.Version {
			return refuse(otherVersion, "one end speaks protocol version %d and the other version %d", p2p.Version, v)
		}
	}
	return nil
}

// A fileReader reads a Unix socket and keeps the first file that comes.
type fileReader struct {
	conn    *net.UnixConn
	file    *os.File
	dropped error
}

func (r *fileReader) Read(p []byte) (int, error) {
	n, file, err := shm.Receive(r.conn, p)
	if r.file == nil {
		r.file = file
	} else if file != nil {
		_ = file.Close()
	}
	if errors.Is(err, shm.ErrDropped) {
		r.dropped, err = err, nil
	}
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (r *fileReader) close() {
	if r.file != nil {
		_ = r.file.Close() // a mapping outlives it
	}
}
