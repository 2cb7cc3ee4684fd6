package handshake_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
)

const (
	secret   = "a secret for the tests alone"
	loopback = "tcp://127.0.0.1:0"
)

var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) { testenv.Main(m, roles) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t testing.TB, cfg vader.Config) *vader.Endpoint {
	cfg.Logger = slog.New(slog.DiscardHandler)
	if cfg.HandshakeTimeout == 0 {
		cfg.HandshakeTimeout = time.Minute
	}
	ep := must(vader.Open(cfg))
	t.Cleanup(func() { ep.Close() })
	return ep
}

// serve returns an endpoint that echoes at the address which it also returns.
func serve(t testing.TB, cfg vader.Config, addr string) (*vader.Endpoint, string) {
	ep := open(t, cfg)
	ln := must(ep.Listen(addr))
	go echoAll(ln)
	return ep, ln.Addr()
}

func echoAll(ln *vader.Listener) {
	ctx := context.Background()
	for peer, err := ln.Accept(ctx); err == nil; peer, err = ln.Accept(ctx) {
		go echo(peer)
	}
}

func echo(peer *vader.Peer) {
	defer peer.Close()
	ctx, buf := context.Background(), []byte(nil)
	for {
		status, err := peer.Recv(ctx, vader.AnyTag, buf)
		if errors.Is(err, io.ErrShortBuffer) {
			buf = make([]byte, status.Len)
		} else if err != nil || peer.Send(ctx, status.Tag, buf[:status.Len]) != nil {
			return
		}
	}
}

// exchange checks that a message of the size comes back from an echoing peer.
func exchange(peer *vader.Peer, size int) error {
	ctx, buf := context.Background(), make([]byte, size)
	if err := peer.Send(ctx, 1, pattern.New(7, size)); err != nil {
		return err
	}
	if _, err := peer.Recv(ctx, 1, buf); err != nil {
		return err
	}
	return pattern.Check(buf, 7)
}

// connect dials an echoing endpoint and checks the connection and its transport.
func connect(t testing.TB, cfg vader.Config, addr, transport string) *vader.Peer {
	t.Helper()
	peer, err := open(t, cfg).Dial(t.Context(), addr)
	if err != nil {
		t.Fatal(err)
	}
	if info := peer.Info(); info.Transport != transport {
		t.Fatalf("want %s: %+v", transport, info)
	}
	if err := errors.Join(exchange(peer, 8), exchange(peer, 300_000)); err != nil {
		t.Fatal(err)
	}
	return peer
}

// bothEnds connects two new endpoints, and returns the listener's with what each end says.
func bothEnds(t testing.TB, listener, dialer vader.Config, addr, transport string) (*vader.Endpoint, [2]vader.PeerInfo) {
	t.Helper()
	ep := open(t, listener)
	ln := must(ep.Listen(addr))
	accepted := make(chan vader.PeerInfo, 1)
	go func() {
		if peer, err := ln.Accept(t.Context()); err == nil {
			accepted <- peer.Info()
			echo(peer)
		}
	}()
	dialed := connect(t, dialer, ln.Addr(), transport).Info()
	return ep, [2]vader.PeerInfo{<-accepted, dialed}
}

// wantError checks that err matches target, unless that is nil, and holds the text.
func wantError(t testing.TB, err, target error, text string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want %v with %q", err, target, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// eventually waits for something that the other end does after it has answered.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("never came true: " + what)
		}
	}
}

func wantRefused(t testing.TB, ep *vader.Endpoint, reason string, n uint64) {
	t.Helper()
	eventually(t, fmt.Sprint(n, " refusals for ", reason), func() bool { return ep.Stats().Refused[reason] >= n })
}

// A child is a process that talks in lines, and exits when its input ends.
type child struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func start(cmd *exec.Cmd) *child {
	c := &child{Cmd: cmd, in: must(cmd.StdinPipe()), out: bufio.NewReader(must(cmd.StdoutPipe()))}
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	return c
}

func (c *child) line() string { return strings.TrimSpace(must(c.out.ReadString('\n'))) }

func (c *child) stop() {
	c.in.Close()
	_ = c.Process.Kill()
	_ = c.Wait()
}

// listenAndEcho prints its address and echoes until its input ends.
func listenAndEcho(cfg vader.Config, addr string, ready func()) error {
	cfg.Logger = slog.New(slog.DiscardHandler)
	ln, err := must(vader.Open(cfg)).Listen(addr)
	if err != nil {
		return err
	}
	ready()
	go echoAll(ln)
	fmt.Println(ln.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func init() {
	roles["echo"] = func(args []string) error { return listenAndEcho(vader.Config{Secret: secret}, args[0], func() {}) }
}
