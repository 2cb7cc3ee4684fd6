// Package handshake turns addresses into links. Every connection starts as a
// socket, on which the ends authenticate each other and swap their limits.
// They then try to upgrade it, to a hook and else to shared memory. An upgrade
// that fails leaves the connection on its socket.
//
//	dialer                 listener
//	locate      ->                     on TCP: if the ends share a host,
//	            <-         located     they move to a Unix socket
//	moved       ->
//	hello       ->
//	            <-         offer       for each hook that both accept,
//	address     ->                     until one connects
//	verdict     <->        verdict
//	            <-         answer      with the segment's descriptor
//	join        ->                     on each further TCP socket
//	            <-         joined
//	confirm     ->
package handshake

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/shmlink"
	"github.com/vaderipc/vader/transport"
)

// The built-in transports.
const (
	SharedMemory = "shm"
	Unix         = "unix"
	TCP          = "tcp"
)

// Options describe an endpoint to its handshakes.
type Options struct {
	Limits     p2p.Limits
	Geometry   shmlink.Geometry
	Budget     *fbox.Budget
	Transports param.Selection
	Hooks      []transport.Hook
	Logger     *slog.Logger

	Timeout     time.Duration // for a whole handshake
	PeerTimeout time.Duration

	Authorize func(Credentials) error // nil admits the same user alone
	TLS       *tls.Config
	Secret    string
	Plaintext bool

	// Reserve takes a place for one more peer, or says why there is none.
	Reserve func() error
	// Vacate gives back the place of a handshake that failed.
	Vacate func()
	// Card is shown to peers of the same user on this host.
	Card func() Card
	// Refused is told one of Refusals for each caller that a Listener turns away.
	Refused func(reason string)
}

// A Result is an established connection. Its receiver owns the link and the reserved place.
type Result struct {
	Link      transport.Link
	Transport string
	Fallbacks []Fallback // the better transports that were passed over

	Limits p2p.Limits // the peer's
	Card   Card       // the peer's, or zeros
	Hooks  []string   // the peer's

	Credentials           Credentials // all -1 unless SameHost
	SameHost, SameUser    bool
	Encrypted             bool
	Sockets               int
	LocalAddr, RemoteAddr string
}

// A Host shakes hands for one endpoint.
type Host struct {
	Options
	hooks    hookSet
	security func() (*security, error) // made at the first use of TCP
	joinable sync.Map                  // token to *session
}

// NewHost probes the hooks.
func NewHost(o Options) (*Host, error) {
	h := &Host{Options: o}
	h.security = sync.OnceValues(h.newSecurity)
	return h, h.probeHooks()
}

// allowsSocket reports whether a connection may stay on a socket of this
// transport. Asking for TCP is asking for the socket link, so it covers both.
func (h *Host) allowsSocket(name string) bool {
	return h.Transports.Allows(name) || h.Transports.Names(TCP)
}
