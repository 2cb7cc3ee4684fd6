package handshake_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/big"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/handshake"
)

func TestTCPIsOffWithoutProtection(t *testing.T) {
	_, addr := serve(t, vader.Config{Secret: secret}, loopback)
	ep := open(t, vader.Config{})
	wantError(t, errorOf(ep.Listen(loopback)), nil, "VADER_SECRET")
	wantError(t, errorOf(ep.Dial(t.Context(), addr)), nil, "VADER_SECRET")
}

func TestEndsOnOneHostMoveToSharedMemory(t *testing.T) {
	for _, cfg := range []vader.Config{{Secret: secret}, {Plaintext: true}, {Secret: secret, Transports: "shm"}} {
		_, addr := serve(t, cfg, loopback)
		if info := connect(t, cfg, addr, "shm").Info(); info.Credentials.PID != os.Getpid() || info.RemoteAddr != addr || info.Encrypted {
			t.Errorf("%+v", info)
		}
	}
}

func TestIPv6(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("no IPv6 loopback: %v", err)
	}
	probe.Close()
	cfg := vader.Config{Secret: secret, Transports: "tcp"}
	_, addr := serve(t, cfg, "TCP://[::1]:0")
	connect(t, cfg, addr, "tcp")
}

func TestAConnectionThatStaysOnItsSocketSaysWhy(t *testing.T) {
	nobody := func(vader.Credentials) error { return errors.New("nobody") }
	for _, c := range []struct {
		listener, dialer              vader.Config
		addr, transport, reason, text string
	}{
		{vader.Config{Transports: "tcp"}, vader.Config{}, loopback, "tcp", "forbidden", "listener's Transports"},
		{vader.Config{}, vader.Config{Transports: "^shm"}, loopback, "tcp", "forbidden", "dialer's Transports"},
		{vader.Config{Authorize: nobody}, vader.Config{}, loopback, "tcp", "unauthorized", "listener's Authorize"},
		{vader.Config{}, vader.Config{Authorize: nobody}, loopback, "tcp", "unauthorized", "dialer's Authorize"},
		{vader.Config{Transports: "unix"}, vader.Config{}, "", "unix", "forbidden", "listener's Transports"},
		{vader.Config{}, vader.Config{Transports: "tcp"}, "", "unix", "forbidden", "dialer's Transports"},
	} {
		c.listener.Secret, c.dialer.Secret = secret, secret
		ep, infos := bothEnds(t, c.listener, c.dialer, c.addr, c.transport)
		info, stats := infos[1], ep.Stats()
		if !strings.Contains(info.Fallback, c.text) || infos[0].Fallback != info.Fallback ||
			stats.Fallbacks[c.reason] != 1 || info.Encrypted != (c.transport == "tcp") {
			t.Errorf("want %q and %s: %+v, %v", c.text, c.reason, info, stats.Fallbacks)
		}
	}
}

func TestAForbiddenFallBackIsAnError(t *testing.T) {
	ep, addr := serve(t, vader.Config{Secret: secret, Transports: "tcp"}, loopback)
	for _, transports := range []string{"shm", "^tcp"} {
		dialer := open(t, vader.Config{Secret: secret, Transports: transports})
		wantError(t, errorOf(dialer.Dial(t.Context(), addr)), nil, "dialer's Transports (VADER_TRANSPORTS) forbids tcp")
	}
	wantRefused(t, ep, "no_transport", 2)
}

func TestUnlikeProtectionIsRefusedWithoutShowingASecret(t *testing.T) {
	const other = "another secret for the tests"
	for _, c := range []struct {
		listener, dialer vader.Config
		text             string
	}{
		{vader.Config{Secret: secret}, vader.Config{Secret: other}, "different secret"},
		{vader.Config{Secret: secret}, vader.Config{Plaintext: true}, "plain text"},
		{vader.Config{Secret: secret, Plaintext: true}, vader.Config{Plaintext: true}, "plain text"},
		{vader.Config{Plaintext: true}, vader.Config{Secret: secret}, "plain text"},
		// A dialer that trusts anyone is still no peer.
		{vader.Config{Secret: secret}, vader.Config{TLS: &tls.Config{InsecureSkipVerify: true}}, "certificate"},
		{vader.Config{Secret: secret}, vader.Config{TLS: &tls.Config{InsecureSkipVerify: true, Certificates: selfSigned().Certificates}}, "certificate"},
	} {
		ep, addr := serve(t, c.listener, loopback)
		err := errorOf(open(t, c.dialer).Dial(t.Context(), addr))
		if wantError(t, err, os.ErrPermission, c.text); err != nil && strings.Contains(err.Error(), "for the tests") {
			t.Errorf("a secret shows in %q", err)
		}
		wantRefused(t, ep, "authentication", 1)
		connect(t, c.listener, addr, "shm")
	}
}

// selfSigned returns a configuration that trusts its own certificate alone.
func selfSigned() *tls.Config {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, key))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(must(x509.ParseCertificate(der)))
	return config
}

func TestCertificatesAreCheckedBothWays(t *testing.T) {
	ours, theirs := selfSigned(), selfSigned()
	ep, addr := serve(t, vader.Config{TLS: ours, Transports: "tcp"}, loopback)
	connect(t, vader.Config{TLS: ours}, addr, "tcp")
	for _, config := range []*tls.Config{
		{RootCAs: ours.RootCAs},
		{RootCAs: ours.RootCAs, Certificates: theirs.Certificates},
		{RootCAs: theirs.RootCAs, Certificates: ours.Certificates},
	} {
		wantError(t, errorOf(open(t, vader.Config{TLS: config}).Dial(t.Context(), addr)), os.ErrPermission, "certificate")
	}
	wantRefused(t, ep, "authentication", 3)
	wantError(t, errorOf(open(t, vader.Config{TLS: &tls.Config{Certificates: ours.Certificates}}).Listen(loopback)), nil, "ClientCAs")
	wantError(t, errorOf(open(t, vader.Config{TLS: &tls.Config{RootCAs: ours.RootCAs}}).Listen(loopback)), nil, "no certificate")
}

// record relays one connection to addr, and returns what the dialer sent once it has closed.
func record(addr string) (relay string, sent func() []byte) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	var seen bytes.Buffer
	var done sync.WaitGroup
	done.Go(func() {
		defer ln.Close()
		from, to := must(ln.Accept()), must(handshake.DialRaw(addr))
		defer from.Close()
		defer to.Close()
		go func() { _, _ = io.Copy(from, to) }()
		_, _ = io.Copy(io.MultiWriter(&seen, to), from)
	})
	return "tcp://" + ln.Addr().String(), func() []byte { done.Wait(); return seen.Bytes() }
}

func TestOnlyPlaintextShowsOnTheWire(t *testing.T) {
	message := []byte("the eagle lands at noon")
	for _, cfg := range []vader.Config{{Secret: secret, Transports: "tcp"}, {Plaintext: true, Transports: "tcp"}} {
		_, addr := serve(t, cfg, loopback)
		relay, sent := record(addr)
		peer := connect(t, cfg, relay, "tcp")
		if err := errors.Join(peer.Send(t.Context(), 1, message), errorOf(peer.Recv(t.Context(), 1, message)), peer.Close()); err != nil {
			t.Fatal(err)
		}
		if visible := bytes.Contains(sent(), message); visible != cfg.Plaintext {
			t.Errorf("Plaintext is %v, and the message's visibility %v", cfg.Plaintext, visible)
		}
	}
}

func TestAddressesThatFailAreLeftOut(t *testing.T) {
	cfg := vader.Config{Secret: secret, Transports: "tcp"}
	_, two := serve(t, cfg, loopback+", "+loopback)
	_, stranger := serve(t, cfg, loopback)
	_, locked := serve(t, vader.Config{Secret: secret + "!"}, loopback)
	info := connect(t, cfg, locked+","+two+","+stranger, "tcp").Info()
	if info.Links != 2 || !strings.Contains(info.Fallback, "different secret") || !strings.Contains(info.Fallback, "another endpoint") {
		t.Errorf("%+v", info)
	}
}
