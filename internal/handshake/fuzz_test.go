package handshake

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/shmlink"
)

// FuzzHandshake plays any bytes to a listener and to a dialer, over a Unix
// socket and over TCP. Each must end, and hold a place only if it gave a link.
func FuzzHandshake(f *testing.F) {
	places := 0
	host, err := NewHost(Options{
		Limits:   p2p.Limits{MaxMessage: 1 << 20, MaxUnreceived: 1 << 20, MaxPending: 16},
		Geometry: shmlink.NewGeometry(4<<10, 4<<10, 4<<10, 2),
		Budget:   fbox.NewBudget(1, 1),
		Timeout:  time.Minute, PeerTimeout: time.Minute, Plaintext: true,
		Reserve: func() error { places++; return nil },
		Vacate:  func() { places-- },
		Card:    func() Card { return Card{} },
	})
	if err != nil {
		f.Fatal(err)
	}
	valid := terms{MaxMessage: 1 << 20, MaxUnreceived: 1 << 20, MaxPending: 16, Geometry: host.Geometry, SharedMemory: true, Socket: true}
	script := func(kinds ...kind) (data []byte) {
		for _, k := range kinds {
			m := &message{head: head{Kind: k, Terms: valid}, text: "hook"}
			if k == kindLocate || k == kindLocated {
				m.Code = uint8(forbidden)
			}
			data = append(data, m.encode()...)
		}
		return data
	}
	f.Add(script(kindHello, kindConfirm), false, false)
	f.Add(script(kindLocate, kindHello, kindConfirm), false, true)
	f.Add(script(kindJoin), false, true)
	f.Add(script(kindAnswer), true, false)
	f.Add(script(kindOffer, kindRefusal), true, false)
	f.Add(script(kindLocated, kindAnswer), true, true)
	f.Fuzz(func(t *testing.T, data []byte, dialer, tcp bool) {
		result, err := play(t, host, data, dialer, tcp)
		if err == nil {
			if err := result.Limits.Check(); err != nil {
				t.Error(err)
			}
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			_ = result.Link.Close(ended)
			host.Vacate()
		}
		if places != 0 {
			t.Fatalf("%d places are held after %v", places, err)
		}
	})
}

func play(t *testing.T, host *Host, data []byte, dialer, tcp bool) (*Result, error) {
	network, addr := "unix", Address{socket: socketOfName(UniqueName())}
	if tcp {
		network, addr.socket = "tcp", "127.0.0.1:0"
	}
	ln, err := net.Listen(network, addr.socket)
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	if tcp {
		addr.hosts = []string{ln.Addr().String()}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second) // a script may promise a call that never comes
	defer cancel()
	if dialer {
		go func() { recite(data)(ln.Accept()) }()
		return host.Dial(ctx, addr)
	}
	go recite(data)(net.Dial(network, ln.Addr().String()))
	conn, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	s, done := host.newSession(ctx, false)
	defer done()
	return s.conclude(s.answer(conn, ""))
}

func recite(data []byte) func(net.Conn, error) {
	return func(conn net.Conn, err error) {
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = conn.Write(data)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	}
}
