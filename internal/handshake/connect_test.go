package handshake_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/handshake"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/internal/usage"
)

// socketPath is shorter than one under t.TempDir, which holds the test's name.
func socketPath(t *testing.T) string {
	dir := must(os.MkdirTemp("", "vader"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func TestNamesAndPathsGiveSharedMemory(t *testing.T) {
	for _, addr := range []string{"", "a name:with 名前 " + handshake.UniqueName(), socketPath(t)} {
		_, addr = serve(t, vader.Config{}, addr)
		info := connect(t, vader.Config{}, addr, "shm").Info()
		self := vader.Credentials{PID: os.Getpid(), UID: os.Geteuid(), GID: os.Getegid()}
		if info.Credentials != self || info.RemoteAddr != addr || info.Fallback != "" {
			t.Errorf("%+v", info)
		}
	}
}

func TestBadAddressesNameTheirFault(t *testing.T) {
	ep := open(t, vader.Config{Secret: secret})
	for addr, text := range map[string]string{
		"udp://127.0.0.1:1":            "unknown scheme",
		"tcp://127.0.0.1":              "missing port",
		"tcp://::1:7000":               "brackets",
		"tcp://127.0.0.1:70000":        "0 to 65535",
		"tcp://127.0.0.1:0,":           "missing port",
		"127.0.0.1:7000":               "write tcp://127.0.0.1:7000",
		"a\x00b":                       "control character",
		strings.Repeat("n", 81):        "at most 80",
		"/" + strings.Repeat("p", 200): "201 bytes",
	} {
		wantError(t, errorOf(ep.Listen(addr)), nil, text)
		wantError(t, errorOf(ep.Dial(t.Context(), addr)), nil, text)
	}
	wantError(t, errorOf(ep.Dial(t.Context(), "")), nil, "empty")
}

func TestABusyAddressIsRefusedAndAFreedOneIsNot(t *testing.T) {
	ep := open(t, vader.Config{})
	for _, addr := range []string{"", socketPath(t)} {
		ln := must(ep.Listen(addr))
		go echoAll(ln)
		wantError(t, errorOf(ep.Listen(ln.Addr())), syscall.EADDRINUSE, ln.Addr())
		peer := connect(t, vader.Config{}, ln.Addr(), "shm")
		ln.Close()
		wantError(t, errorOf(ep.Dial(t.Context(), ln.Addr())), vader.ErrNoListener, ln.Addr())
		wantError(t, errorOf(ln.Accept(t.Context())), net.ErrClosed, "")
		must(ep.Listen(ln.Addr()))
		if err := exchange(peer, 8); err != nil {
			t.Errorf("an accepted peer did not outlive its listener: %v", err)
		}
	}
}

func TestOneListenerReplacesTheSocketOfAKilledOne(t *testing.T) {
	path := socketPath(t)
	killed := start(testenv.Command("echo", path))
	killed.line()
	killed.stop()
	ep := open(t, vader.Config{})
	wantError(t, errorOf(ep.Dial(t.Context(), path)), vader.ErrNoListener, "")

	var rivals sync.WaitGroup
	won := make(chan *vader.Listener, 4)
	for range cap(won) {
		rivals.Go(func() {
			if ln, err := ep.Listen(path); err == nil {
				won <- ln
			}
		})
	}
	if rivals.Wait(); len(won) != 1 {
		t.Fatalf("%d listeners got the path", len(won))
	}
	go echoAll(<-won)
	connect(t, vader.Config{}, path, "shm")
}

func TestListenLeavesAnOrdinaryFileAlone(t *testing.T) {
	path := socketPath(t)
	if err := os.WriteFile(path, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, errorOf(open(t, vader.Config{}).Listen(path)), fs.ErrExist, "not a socket")
	if got := string(must(os.ReadFile(path))); got != "precious" {
		t.Errorf("the file holds %q", got)
	}
}

func TestAuthorizeDecidesAtEitherEnd(t *testing.T) {
	strict := vader.Config{Authorize: func(c vader.Credentials) error {
		if c.PID != os.Getpid() {
			return nil
		}
		return errors.New("not\nyou")
	}}
	ep, addr := serve(t, strict, "")
	wantError(t, errorOf(open(t, vader.Config{}).Dial(t.Context(), addr)), os.ErrPermission, `not\nyou`)
	wantRefused(t, ep, "unauthorized", 1)
	_, addr = serve(t, vader.Config{}, "")
	wantError(t, errorOf(open(t, strict).Dial(t.Context(), addr)), os.ErrPermission, "dialer's Authorize")
}

func TestMaxPeersHoldsAtEitherEndUntilAPeerLeaves(t *testing.T) {
	ep, addr := serve(t, vader.Config{MaxPeers: 2}, "")
	first, single := connect(t, vader.Config{}, addr, "shm"), open(t, vader.Config{MaxPeers: 1})
	must(single.Dial(t.Context(), addr))
	wantError(t, errorOf(single.Dial(t.Context(), addr)), nil, "limit of 1 peers")

	third := open(t, vader.Config{})
	wantError(t, errorOf(third.Dial(t.Context(), addr)), nil, "limit of 2 peers (MaxPeers")
	wantRefused(t, ep, "max_peers", 1)
	if err := errors.Join(exchange(first, 8), first.Close()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "a free place", func() bool { return errorOf(third.Dial(t.Context(), addr)) == nil })
}

func TestStrangersAreRefusedAtOnce(t *testing.T) {
	for _, c := range []struct {
		cfg             vader.Config
		addr, transport string
	}{
		{vader.Config{}, "", "shm"},
		{vader.Config{Plaintext: true, Transports: "tcp"}, loopback, "tcp"},
		{vader.Config{Secret: secret, Transports: "tcp"}, loopback, "tcp"},
	} {
		ep, addr := serve(t, c.cfg, c.addr)
		peer := connect(t, c.cfg, addr, c.transport)
		for _, words := range []string{"GET / HTTP/1.1\r\n\r\n", "\x9c\x01\xf3\x77\x00\x42", "VADR\x01\x00" + strings.Repeat("\xff", 300)} {
			conn := must(handshake.DialRaw(addr))
			must(io.WriteString(conn, words))
			_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
			if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s: %q was kept waiting", addr, words)
			}
			conn.Close()
		}
		wantRefused(t, ep, "malformed", 2)
		if err := exchange(peer, 8); err != nil {
			t.Error(err)
		}
	}
}

// mockListener answers each caller with the words, and then stays silent.
func mockListener(t *testing.T, words string) string {
	ln := must(net.Listen("unix", socketPath(t)))
	t.Cleanup(func() { ln.Close() })
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			defer conn.Close()
			_, _ = io.WriteString(conn, words)
		}
	}()
	return ln.Addr().String()
}

func TestAnotherVersionIsNamedAtEitherEnd(t *testing.T) {
	const future = "VADR\x63\x00"
	ep, addr := serve(t, vader.Config{}, "")
	wantError(t, errorOf(ep.Dial(t.Context(), mockListener(t, future))), vader.ErrProtocol, "version 99")
	conn := must(handshake.DialRaw(addr))
	defer conn.Close()
	must(io.WriteString(conn, future))
	if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), "version 99") {
		t.Errorf("the answer is %q", answer)
	}
	wantRefused(t, ep, "version", 1)
}

func TestSilenceEndsWithTheTimeoutTheContextOrClose(t *testing.T) {
	silent := mockListener(t, "")
	hasty, addr := serve(t, vader.Config{HandshakeTimeout: 20 * time.Millisecond}, "")
	wantError(t, errorOf(hasty.Dial(t.Context(), silent)), os.ErrDeadlineExceeded, "HandshakeTimeout")
	defer must(handshake.DialRaw(addr)).Close()
	wantRefused(t, hasty, "timeout", 1)

	patient := open(t, vader.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(patient.Dial(ctx, silent)), context.DeadlineExceeded, "")
	time.AfterFunc(10*time.Millisecond, func() { patient.Close() })
	wantError(t, errorOf(patient.Dial(t.Context(), silent)), net.ErrClosed, "")
	wantError(t, errorOf(patient.Listen("")), net.ErrClosed, "")
}

func TestSilentCallersCostLittleAndKeepNobodyOut(t *testing.T) {
	const extra = 50
	cfg := vader.Config{Secret: secret, Transports: "tcp", HandshakeTimeout: 5 * time.Second}
	ep, addr := serve(t, cfg, loopback)
	for range handshake.MaxCallers + extra {
		defer must(handshake.DialRaw(addr)).Close()
	}
	connect(t, vader.Config{Secret: secret}, addr, "tcp")
	wantRefused(t, ep, "timeout", extra)
}

func TestAListenerThatClosesJustAfterADialIsNotLost(t *testing.T) {
	for _, c := range []struct{ transports, addr string }{{"", ""}, {"unix", ""}, {"tcp", loopback}} {
		ep := open(t, vader.Config{Transports: c.transports, Plaintext: true})
		for range 100 {
			ln := must(ep.Listen(c.addr))
			peer := must(ep.Dial(t.Context(), ln.Addr()))
			ln.Close()
			if _, err := peer.Recv(t.Context(), vader.AnyTag, nil); err != io.EOF {
				t.Fatalf("%s: %v", peer.Info().Transport, err)
			}
		}
	}
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	run := func(t *testing.T) {
		for _, transports := range []string{"", "tcp"} {
			cfg := vader.Config{Secret: secret, Transports: transports}
			ep := open(t, cfg)
			for _, addr := range []string{"", socketPath(t), loopback + ",127.0.0.1:0"} {
				ln := must(ep.Listen(addr))
				must(open(t, cfg).Dial(t.Context(), ln.Addr())) // never accepted
				must(ep.Dial(t.Context(), ln.Addr()))
			}
		}
	}
	t.Run("warm up", run)
	before := usage.Now()
	t.Run("counted", run)
	if err := before.Regained(30 * time.Second); err != nil {
		t.Error(err)
	}
}

func BenchmarkDialToFirstReply(b *testing.B) {
	server := start(testenv.Command("echo", ""))
	defer server.stop()
	ep, addr := open(b, vader.Config{}), server.line()
	for b.Loop() {
		peer := must(ep.Dial(b.Context(), addr))
		if err := exchange(peer, 8); err != nil {
			b.Fatal(err)
		}
		b.StopTimer()
		peer.Close()
		b.StartTimer()
	}
}
