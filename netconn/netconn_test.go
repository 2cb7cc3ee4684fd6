package netconn_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/netconn"
)

const secret = "a secret for the tests alone"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pair returns the dialer's and the listener's end of one stream.
func pair(t *testing.T, cfg vader.Config, addr string) (dialed, accepted *netconn.Conn) {
	ep := must(vader.Open(cfg))
	t.Cleanup(func() { ep.Close() })
	ln := must(netconn.Listen(ep, addr))
	dialed = must(netconn.Dial(t.Context(), ep, ln.Addr().String())).(*netconn.Conn)
	return dialed, must(ln.Accept()).(*netconn.Conn)
}

func TestConn(t *testing.T) {
	for name, addr := range map[string]string{"shm": "", "tcp": "tcp://127.0.0.1:0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
				a, b := pair(t, vader.Config{Transports: name, Secret: secret}, addr)
				if got := a.Peer().Info().Transport; got != name {
					t.Errorf("the transport is %s", got)
				}
				return a, b, func() { a.Close(); b.Close() }, nil
			})
		})
	}
}

func TestCloseWriteLeavesTheOtherDirectionOpen(t *testing.T) {
	a, b := pair(t, vader.Config{}, "")
	request := bytes.Repeat([]byte("0123456789"), 10_000)
	must(a.Write(request))
	if err := a.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if _, err := a.Write([]byte("more")); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("Write after CloseWrite: %v", err)
	}
	if got := must(io.ReadAll(b)); !bytes.Equal(got, request) {
		t.Errorf("read %d bytes that differ from the %d written", len(got), len(request))
	}
	must(b.Write([]byte("reply")))
	b.Close()
	if got := must(io.ReadAll(a)); string(got) != "reply" {
		t.Errorf("the reply is %q", got)
	}
}

func TestOneReadTakesAllTheWritesThatFit(t *testing.T) {
	a, b := pair(t, vader.Config{}, "")
	for _, word := range []string{"one ", "two ", "three ", "four"} {
		must(io.WriteString(a, word))
	}
	_ = a.CloseWrite()
	a.Close()
	<-b.Peer().Done()
	buf := make([]byte, 12)
	for _, want := range []string{"one two ", "three four"} {
		if got := buf[:must(b.Read(buf))]; string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if n, err := b.Read(buf); n != 0 || err != io.EOF {
		t.Errorf("at the end: %d, %v", n, err)
	}
}

func TestErrorsAreThoseOfASocket(t *testing.T) {
	a, b := pair(t, vader.Config{}, "")
	_ = a.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := a.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || !os.IsTimeout(err) {
		t.Errorf("Read past its deadline: %v", err)
	}
	b.Close()
	<-a.Peer().Done()
	if _, err := a.Write([]byte("x")); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("Write to a closed peer: %v", err)
	}
	if _, err := b.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Read after Close: %v", err)
	}
}

func TestSteadyTrafficDoesNotAllocate(t *testing.T) {
	a, b := pair(t, vader.Config{}, "")
	buf := make([]byte, 100)
	allocs := testing.AllocsPerRun(1000, func() {
		_ = a.SetDeadline(time.Now().Add(time.Hour))
		must(a.Write(buf))
		must(b.Read(buf[:10]))
		must(b.Read(buf))
	})
	if allocs != 0 {
		t.Errorf("%v allocations for each exchange", allocs)
	}
}
