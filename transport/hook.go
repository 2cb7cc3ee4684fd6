package transport

import (
	"context"
	"io"
	"log/slog"
)

// A Hook offers a link of its own in place of a connection's socket. Both ends
// need a hook of the same name. The socket stays open beside the link: it has
// authenticated the peer, and it is how either end learns of the other's close
// or death. If an upgrade fails at either end, both carry on without the hook.
//
// A Hook is used from many goroutines at once. If it is an [io.Closer], each
// endpoint for which Probe returned nil calls Close once, after its last link
// has closed.
type Hook interface {
	// Name is the hook's name in Config.Transports and PeerInfo.Transport:
	// 1 to 32 lower-case letters, digits or underscores.
	Name() string

	// Probe returns nil if the hook can work in this process, or why not. It
	// is called once for each endpoint, when that opens.
	Probe() error

	// Accepts returns nil if the hook should carry this route, or why not.
	// Both ends must accept. A hook that is accepted goes before shared memory.
	Accepts(route Route) error

	// Prepare makes this end's half of one connection.
	Prepare(ctx context.Context, route Route) (Attempt, error)
}

// A Route is what is known of a connection before a hook is chosen for it.
type Route struct {
	Dialer    bool // this end dialled
	SameHost  bool // the ends have proved that they share a kernel
	Encrypted bool // the socket is encrypted, so a link in clear text would be a downgrade
	Named     bool // Config.Transports asks for the hook by name

	Logger *slog.Logger // the endpoint's
}

// MaxAddress is the longest address that an [Attempt] may have.
const MaxAddress = 1024

// An Attempt is one end's half of a connection through a hook. Its owner calls
// Abort unless Connect has succeeded.
type Attempt interface {
	// Address is what the other end's Connect needs in order to reach this one.
	Address() []byte

	// Connect reaches the other end, which calls Connect at about the same
	// time. The address comes from the peer, unchecked. If the other end fails,
	// the link is closed with a context that has already ended.
	Connect(ctx context.Context, address []byte) (Carrier, error)

	// Abort frees the attempt.
	Abort()
}

// A Carrier is a hook's link, connected at this end.
type Carrier interface {
	Link

	// Start is called once both ends have connected, before any other method
	// but Close. It hands over the socket, which the link closes in its Close.
	// The socket is reliable, ordered and the hook's own to use, for a farewell
	// or for doorbells. A Read fails when the peer has closed it or died.
	Start(socket io.ReadWriteCloser)
}
