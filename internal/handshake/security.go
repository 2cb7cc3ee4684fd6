package handshake

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"

	"github.com/vaderipc/vader/internal/socklink"
)

// security holds the TLS configuration of each role, or nils for plain text.
type security struct{ dialer, listener *tls.Config }

func (h *Host) newSecurity() (*security, error) {
	switch {
	case h.TLS != nil:
		return fromCertificates(h.TLS), nil
	case h.Secret != "":
		return fromSecret(h.Secret)
	case h.Plaintext:
		return &security{}, nil
	}
	return nil, errors.New("TCP needs Config.Secret (VADER_SECRET) or Config.TLS, or else Config.Plaintext (VADER_PLAINTEXT) to go unprotected")
}

// fromCertificates makes the user's configuration mutual.
func fromCertificates(user *tls.Config) *security {
	config := user.Clone()
	config.MinVersion = max(config.MinVersion, tls.VersionTLS13)
	config.SessionTicketsDisabled = true
	config.DynamicRecordSizingDisabled = true
	if config.ClientCAs == nil {
		config.ClientCAs = config.RootCAs
	}
	ownCheck := config.VerifyConnection != nil || config.VerifyPeerCertificate != nil
	if config.ClientAuth != tls.RequireAnyClientCert || !ownCheck {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	listener := config.Clone()
	if listener.ClientCAs == nil && !ownCheck {
		// Otherwise any certificate from a public authority would let its holder in.
		listener.ClientCAs = x509.NewCertPool()
	}
	return &security{dialer: config, listener: listener}
}

// checkListener refuses a configuration that nobody could connect to.
func (s *security) checkListener() error {
	switch c := s.listener; {
	case c == nil || c.GetConfigForClient != nil:
	case len(c.Certificates) == 0 && c.GetCertificate == nil:
		return errors.New("Config.TLS has no certificate for the listener")
	case c.ClientCAs.Equal(x509.NewCertPool()) && c.ClientAuth == tls.RequireAndVerifyClientCert:
		return errors.New("Config.TLS needs ClientCAs or RootCAs, to check the dialers' certificates")
	}
	return nil
}

// fromSecret derives one Ed25519 key from the secret. In an ordinary TLS 1.3
// handshake each end proves that it holds that key, and accepts no other.
func fromSecret(secret string) (*security, error) {
	const rounds = 1 << 15
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("vader tls identity 1"), rounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	config := &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection pins the key, in place of a chain
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other end has a different secret")
			}
			return nil
		},
	}
	return &security{dialer: config, listener: config}, nil
}

func (s *security) secureDialer(ctx context.Context, stream *socklink.Stream, hostPort string) error {
	config := s.dialer
	if config == nil {
		return nil
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(hostPort) // checked by ParseAddress
	}
	err := stream.Secure(tls.Client, config).HandshakeContext(ctx)
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		if string(notTLS.RecordHeader[:len(magic)]) == magic {
			return refuse(unauthenticated, "the listener refuses before TLS: it uses plain text, or has reached its descriptor limit")
		}
		return refuse(malformed, "the other end speaks neither TLS nor vader")
	}
	return tlsError(err)
}

func (s *security) secureListener(stream *socklink.Stream) error {
	if s.listener == nil {
		return nil
	}
	conn := stream.Secure(tls.Server, s.listener)
	err := conn.Handshake() // the session's context closes the socket
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		if string(notTLS.RecordHeader[:len(magic)]) != magic {
			return refuse(malformed, "the other end speaks neither TLS nor vader")
		}
		r := &refusal{reason: unauthenticated, cause: errors.New("the listener needs a secret or TLS, and the dialer uses plain text")}
		_ = writeMessage(stream.Socket(), r.message()) // a courtesy
		return r
	}
	if err == nil && len(conn.ConnectionState().PeerCertificates) == 0 { // GetConfigForClient may have waived it
		return refuse(unauthenticated, "the dialer showed no certificate")
	}
	return tlsError(err)
}

func tlsError(err error) error {
	if err == nil || peerGone(err) {
		return err
	}
	return refuse(unauthenticated, "authentication failed: %w", err)
}

// isAlert reports whether the other end's TLS refused this one. A dialer learns
// so only from its first read, since its own handshake ends first.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
