package vader_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/vaderipc/vader"
)

func listening(t *testing.T, cfg vader.Config) (*vader.Endpoint, *vader.Listener) {
	ep, err := vader.Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ep.Close() })
	listener, err := ep.Listen("")
	if err != nil {
		t.Fatal(err)
	}
	return ep, listener
}

func wantIs(t *testing.T, call string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", call, err, want)
	}
}

func TestAnAcceptThatItsContextEndsLosesNoPeer(t *testing.T) {
	ep, listener := listening(t, vader.Config{})
	_, err := ep.Dial(t.Context(), listener.Addr())
	wantIs(t, "Dial", err, nil)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = listener.Accept(ended)
	wantIs(t, "Accept with an ended context", err, context.Canceled)
	_, err = listener.Accept(t.Context())
	wantIs(t, "the next Accept", err, nil)
}

func TestEachPeerIsAcceptedOnce(t *testing.T) {
	const peers = 32
	_, listener := listening(t, vader.Config{})
	client, _ := listening(t, vader.Config{})
	var tags sync.Map
	var calls sync.WaitGroup
	for tag := range vader.Tag(peers) {
		calls.Go(func() {
			peer, err := client.Dial(t.Context(), listener.Addr())
			check(err)
			check(peer.Send(t.Context(), tag, nil))
		})
		calls.Go(func() {
			peer, err := listener.Accept(t.Context())
			check(err)
			status, err := peer.Recv(t.Context(), vader.AnyTag, nil)
			if _, again := tags.LoadOrStore(status.Tag, true); err != nil || again {
				t.Errorf("tag %d: %v; seen before: %v", status.Tag, err, again)
			}
		})
	}
	calls.Wait()
}

func TestClosingAListenerFreesThePlacesOfUnacceptedPeers(t *testing.T) {
	server, _ := listening(t, vader.Config{MaxPeers: 1})
	client, _ := listening(t, vader.Config{})
	for range 3 {
		listener, err := server.Listen("")
		check(err)
		peer, err := client.Dial(t.Context(), listener.Addr())
		if err != nil {
			t.Fatal(err)
		}
		wantIs(t, "Close", listener.Close(), nil)
		_, err = peer.Recv(t.Context(), vader.AnyTag, nil)
		wantIs(t, "Recv", err, io.EOF)
	}
}

func TestClosingAnEndpointEndsEveryCall(t *testing.T) {
	ep, listener := listening(t, vader.Config{})
	_, other := listening(t, vader.Config{})
	calls := map[string]func() error{
		"Accept": func() error { _, err := listener.Accept(t.Context()); return err },
		"Recv":   func() error { _, err := ep.Recv(t.Context(), 1, nil); return err },
		"Dial": func() error {
			peer, err := ep.Dial(t.Context(), other.Addr())
			if err == nil {
				_, err = peer.Recv(t.Context(), 1, nil)
			}
			return err
		},
	}
	var running sync.WaitGroup
	for name, call := range calls {
		running.Go(func() { wantIs(t, name+" beside Close", call(), net.ErrClosed) })
	}
	for range 2 {
		running.Go(func() { wantIs(t, "Close", ep.Close(), nil) })
	}
	running.Wait()
	for name, call := range calls {
		wantIs(t, name+" after Close", call(), net.ErrClosed)
	}
	wantIs(t, "the listener's Close", listener.Close(), nil)
}
