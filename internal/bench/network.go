package bench

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/netconn"
)

// A network makes the channels of one process: rank 1 listens, the others dial.
type network interface {
	listen() (addr string, err error)
	accept() (channel, error)
	dial(addr string) (channel, error)
}

// openNetwork returns the network that the side's variant asks for.
func (s *Side) openNetwork() (network, error) {
	switch s.setup.Link {
	case UnixSocket:
		return newConnNetwork(s, "unix", unixAddress()), nil
	case TCPSocket:
		return newConnNetwork(s, "tcp", s.setup.tcpAddress()), nil
	case TLSSocket:
		return newTLSNetwork(s)
	case NetConn:
		return &connNetwork{
			side:        s,
			newListener: func() (net.Listener, error) { return netconn.Listen(s.Endpoint, s.setup.vaderAddress()) },
			newConn:     func(addr string) (net.Conn, error) { return netconn.Dial(s.Ctx, s.Endpoint, addr) },
		}, s.openEndpoint()
	default:
		err := s.openEndpoint()
		return &peerNetwork{side: s}, err
	}
}

func (s *Side) openEndpoint() (err error) {
	cfg := vader.Config{
		Transports: s.setup.Transport,
		SingleCopy: s.setup.Mechanism,
		Plaintext:  s.setup.Plaintext,
	}
	if s.setup.NoFastbox {
		cfg.FboxMax = vader.Off
	}
	if s.setup.overTCP() && !cfg.Plaintext {
		cfg.Secret = s.setup.Secret
	}
	if s.Endpoint, err = vader.Open(cfg); err == nil {
		s.OnClose(s.Endpoint.Close)
	}
	return err
}

type peerNetwork struct {
	side     *Side
	listener *vader.Listener
}

func (n *peerNetwork) listen() (addr string, err error) {
	if n.listener, err = n.side.Endpoint.Listen(n.side.setup.vaderAddress()); err != nil {
		return "", err
	}
	return n.listener.Addr(), nil
}

func (n *peerNetwork) accept() (channel, error) {
	return n.channel(n.listener.Accept(n.side.Ctx))
}

func (n *peerNetwork) dial(addr string) (channel, error) {
	return n.channel(n.side.Endpoint.Dial(n.side.Ctx, addr))
}

func (n *peerNetwork) channel(peer *vader.Peer, err error) (channel, error) {
	if err != nil {
		return nil, err
	}
	return &peerChannel{n.side.Ctx, n.side.Endpoint, peer}, nil
}

type connNetwork struct {
	side        *Side
	newListener func() (net.Listener, error)
	newConn     func(addr string) (net.Conn, error)
	listener    net.Listener
}

func newConnNetwork(s *Side, kind, listenAddr string) *connNetwork {
	return &connNetwork{
		side:        s,
		newListener: func() (net.Listener, error) { return new(net.ListenConfig).Listen(s.Ctx, kind, listenAddr) },
		newConn:     func(addr string) (net.Conn, error) { return new(net.Dialer).DialContext(s.Ctx, kind, addr) },
	}
}

func newTLSNetwork(s *Side) (network, error) {
	cfg, err := tlsConfig(s.setup.Secret)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{Config: cfg}
	return &connNetwork{
		side:        s,
		newListener: func() (net.Listener, error) { return tls.Listen("tcp", s.setup.tcpAddress(), cfg) },
		newConn:     func(addr string) (net.Conn, error) { return dialer.DialContext(s.Ctx, "tcp", addr) },
	}, nil
}

func (n *connNetwork) listen() (addr string, err error) {
	if n.listener, err = n.newListener(); err != nil {
		return "", err
	}
	stop := context.AfterFunc(n.side.Ctx, func() { _ = n.listener.Close() })
	n.side.OnClose(func() error { stop(); return n.listener.Close() })
	return n.listener.Addr().String(), nil
}

func (n *connNetwork) accept() (channel, error) { return n.channel(n.listener.Accept()) }

func (n *connNetwork) dial(addr string) (channel, error) { return n.channel(n.newConn(addr)) }

func (n *connNetwork) channel(conn net.Conn, err error) (channel, error) {
	if err != nil {
		return nil, err
	}
	return newConnChannel(n.side.Ctx, conn), nil
}

func unixAddress() string {
	name := "vader-bench-" + rand.Text()[:12]
	if runtime.GOOS == "linux" {
		return "@" + name
	}
	return filepath.Join(os.TempDir(), name)
}

// tlsConfig serves both ends, which make the same certificate from the run's
// random secret and trust only that.
func tlsConfig(secret string) (*tls.Config, error) {
	const name = "vader-bench"
	seed := sha256.Sum256([]byte(secret))
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<33, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		ServerName:   name,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}
