package handshake_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/testenv"
)

const strangerID = 54321

func anyone(vader.Credentials) error { return nil }

// leaveDescriptors uses up all but n of the process's descriptors.
func leaveDescriptors(n int) {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}); err != nil {
		panic(err)
	}
	var taken []int
	for fd, err := syscall.Dup(0); err == nil; fd, err = syscall.Dup(0) {
		taken = append(taken, fd)
	}
	for _, fd := range taken[:n] {
		syscall.Close(fd)
	}
}

// report dials, and prints the transport and the reason for it, or the error.
func report(cfg vader.Config, addr string, ready func()) error {
	cfg.Logger = slog.New(slog.DiscardHandler)
	ep := must(vader.Open(cfg))
	ready()
	peer, err := ep.Dial(context.Background(), addr)
	if err != nil {
		fmt.Println(err)
		return nil
	}
	defer func() { fmt.Println(peer.Info().Transport, peer.Info().Fallback) }()
	return exchange(peer, 300_000)
}

func init() {
	roles["scarce listener"] = func(args []string) error {
		return listenAndEcho(vader.Config{}, "", func() { leaveDescriptors(must(strconv.Atoi(args[0]))) })
	}
	roles["scarce dialer"] = func(args []string) error {
		return report(vader.Config{}, args[1], func() { leaveDescriptors(must(strconv.Atoi(args[0]))) })
	}
	roles["stranger"] = func(args []string) error {
		if err := syscall.Setuid(strangerID); err != nil {
			return err
		}
		cfg := vader.Config{Secret: secret}
		if args[0] == "trusting" {
			cfg.Authorize = anyone
		}
		return report(cfg, args[1], func() {})
	}
}

func wantReport(t *testing.T, text, role string, args ...string) {
	t.Helper()
	out, err := testenv.Command(role, args...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), text) {
		t.Errorf("%s %v: %v, %q; want %q", role, args, err, out, text)
	}
}

func TestTheDialersDescriptorLimit(t *testing.T) {
	_, addr := serve(t, vader.Config{}, "")
	wantReport(t, "descriptor limit", "scarce dialer", "0", addr)
	wantReport(t, "unix shm: the dialer cannot map the segment", "scarce dialer", "1", addr)
}

func TestTheListenersDescriptorLimit(t *testing.T) {
	server := start(testenv.Command("scarce listener", "4"))
	defer server.stop()
	ep, addr := open(t, vader.Config{}), server.line()
	var peers []*vader.Peer
	for {
		peer, err := ep.Dial(t.Context(), addr)
		if err != nil {
			wantError(t, err, nil, "listener has reached its descriptor limit")
			break
		}
		if err := exchange(peer, 8); err != nil {
			t.Fatal(err)
		}
		peers = append(peers, peer)
	}
	for _, peer := range peers {
		if err := errors.Join(exchange(peer, 300_000), peer.Close()); err != nil {
			t.Errorf("a peer did not carry on: %v", err)
		}
	}
	eventually(t, "a free descriptor", func() bool { return errorOf(ep.Dial(t.Context(), addr)) == nil })
}

func TestAnotherUserNeedsAuthorizeAtBothEnds(t *testing.T) {
	testenv.NeedThat(t, os.Geteuid() == 0, "root, to become another user")
	shared := func(cfg vader.Config) string {
		_, path := serve(t, cfg, socketPath(t))
		if err := os.Chmod(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		return path
	}
	private := shared(vader.Config{})
	wantReport(t, "permission denied", "stranger", "trusting", private)
	if err := os.Chmod(private, 0o666); err != nil {
		t.Fatal(err)
	}
	wantReport(t, "the listener is user 0 and its peer is user 54321", "stranger", "trusting", private)

	public := shared(vader.Config{Authorize: anyone})
	wantReport(t, "the dialer is user 54321 and its peer is user 0", "stranger", "wary", public)
	wantReport(t, "shm \n", "stranger", "trusting", public)

	_, tcp := serve(t, vader.Config{Secret: secret}, loopback)
	wantReport(t, "tcp shm: the listener is user 0", "stranger", "trusting", tcp)
}
