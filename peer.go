package vader

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/single_copy"
)

// A Tag names a channel of messages. Every message has to be received, so tags
// do not suit call ids. Tags below -1 are for libraries: [AnyTag] skips them.
type Tag int64

// AnyTag makes a receive match every tag from 0 up. It cannot be sent.
const AnyTag = Tag(p2p.AnyTag)

// Status describes a received message.
type Status struct {
	Peer *Peer
	Tag  Tag
	Len  int
}

func publicStatus(s p2p.Status) Status {
	status := Status{Tag: Tag(s.Tag), Len: s.Len}
	if s.Conn != nil {
		status.Peer = (*Peer)(s.Conn.Owner().(*owner))
	}
	return status
}

// Credentials identify a process on this host, as the kernel reported it when
// it connected. The PID is 0 if the process is outside this PID namespace.
type Credentials struct{ PID, UID, GID int }

// PeerInfo describes a connection.
type PeerInfo struct {
	// Transport is "shm", "unix", "tcp" or a hook's name.
	Transport string
	// Fallback says why no better transport is in use, or is empty.
	Fallback string

	// SingleCopy is how memory that the peer registered is reached: "xpmem",
	// "cma", "emulated" or "none". It may change if a mechanism is refused.
	SingleCopy string
	// Mapped reports whether regions that the peer allocated are mapped here.
	Mapped bool
	// SingleCopyReason says why each better mechanism is not in use, or is empty.
	SingleCopyReason string

	// Credentials are the peer's. All are -1 unless it is known to be on this host.
	Credentials Credentials
	// LocalAddr and RemoteAddr are the two ends of the connection as it was
	// made. The dialer's end of a name or a path has no address.
	LocalAddr, RemoteAddr string
	// Encrypted reports whether the messages travel inside TLS.
	Encrypted bool
	// Links is the number of sockets to the peer, over which large transfers are spread.
	Links int
	// Hooks names the peer's hooks that work there.
	Hooks []string
}

// A Peer is a connection to another endpoint. One that has ended, and whose
// messages have all been received, frees its resources without Close.
type Peer struct {
	conn     *p2p.Conn
	memory   *single_copy.Peer
	endpoint *Endpoint
	claims   atomic.Int32 // on its MaxPeers place: the protocol's, and a listener's
	info     PeerInfo
}

// Send sends a message. One of up to Config.EagerLimit bytes need not wait for
// its receive; any other may. If Send returns nil the message is delivered once
// and whole, and if the context ends it, never.
func (p *Peer) Send(ctx context.Context, tag Tag, msg []byte) error {
	return p.conn.Send(ctx, int64(tag), msg)
}

// SendVec sends the parts as one message, like [Peer.Send].
func (p *Peer) SendVec(ctx context.Context, tag Tag, parts ...[]byte) error {
	return p.conn.SendVec(ctx, int64(tag), parts)
}

// TrySend is [Peer.Send], but returns [ErrWouldBlock] rather than wait.
func (p *Peer) TrySend(tag Tag, msg []byte) error { return p.conn.TrySend(int64(tag), msg) }

// Recv copies the peer's next message with the tag into buf. If buf is too
// short it returns io.ErrShortBuffer with the Status filled in, and the message
// stays queued. After the peer's last message it returns io.EOF if the peer
// closed, and [ErrPeerLost] if it died. A receive that its context ends loses
// no message.
func (p *Peer) Recv(ctx context.Context, tag Tag, buf []byte) (Status, error) {
	s, err := p.conn.Recv(ctx, int64(tag), buf)
	return Status{p, Tag(s.Tag), s.Len}, err
}

// TryRecv is [Peer.Recv], but returns [ErrWouldBlock] rather than wait.
func (p *Peer) TryRecv(tag Tag, buf []byte) (Status, error) {
	s, err := p.conn.TryRecv(int64(tag), buf)
	return Status{p, Tag(s.Tag), s.Len}, err
}

// Info describes the connection.
func (p *Peer) Info() PeerInfo {
	info, report := p.info, p.memory.Report()
	info.SingleCopy, info.Mapped, info.SingleCopyReason = report.Mechanism, report.Mapped, report.Reason
	info.Hooks = slices.Clone(info.Hooks)
	return info
}

// Done returns a channel that is closed when the peer has closed or died, or
// Close was called. Its messages may still be waiting.
func (p *Peer) Done() <-chan struct{} { return p.conn.Done() }

// Close ends the connection and drops the messages that were not received.
// It delivers what was sent, or reports within Config.CloseTimeout that it
// could not. Calls in progress return net.ErrClosed.
func (p *Peer) Close() error { return p.conn.Close() }
