package socklink

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vaderipc/vader/transport"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var testTLS = sync.OnceValue(func() *tls.Config {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, key))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, InsecureSkipVerify: true}
})

func socketPair(t testing.TB) (a, b net.Conn) {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	a, b = must(net.Dial("tcp", ln.Addr().String())), must(ln.Accept())
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

// opaque hides a connection's descriptor, as on Windows, and counts its bytes.
type opaque struct {
	net.Conn
	written atomic.Int64
}

func (o *opaque) Write(p []byte) (int, error) {
	o.written.Add(int64(len(p)))
	return o.Conn.Write(p)
}

type setup struct {
	rails          int
	secure, opaque bool
}

func (s setup) links(t *testing.T) (a, b *Link) {
	var as, bs []*Stream
	for range s.rails {
		x, y := socketPair(t)
		if s.opaque {
			x, y = &opaque{Conn: x}, &opaque{Conn: y}
		}
		client, server := NewStream(x), NewStream(y)
		if s.secure {
			served := make(chan error)
			go func() { served <- server.Secure(tls.Server, testTLS()).Handshake() }()
			if err := errors.Join(client.Secure(tls.Client, testTLS()).Handshake(), <-served); err != nil {
				t.Fatal(err)
			}
		}
		as, bs = append(as, client), append(bs, server)
	}
	return New(as, time.Minute), New(bs, time.Minute)
}

type frame struct {
	kind    transport.Kind
	word    uint64
	payload []byte
}

// send waits for room as the protocol does.
func send(l *Link, f frame) error {
	third := len(f.payload) / 3
	for {
		l.Arm(f.kind.Lane().Room())
		if l.Write(f.kind, f.word, f.payload[:third], [][]byte{f.payload[third : 2*third], f.payload[2*third:]}) != transport.NoRoom {
			return nil
		}
		if err := l.Wait(); err != nil {
			return err
		}
	}
}

// receive assembles a frame and checks its pieces against the contract.
func receive(l *Link) (frame, error) {
	var f frame
	for {
		p := l.Peek(transport.Messages)
		if p == nil {
			if err := l.Wait(); err != nil {
				return f, err
			}
			continue
		}
		if p.Offset != len(f.payload) || p.Len > transport.MaxFrame || p.Offset == 0 && len(p.Data) < min(p.Len, transport.MinPiece) {
			panic(fmt.Sprintf("a piece of %d bytes at %d of %d, after %d", len(p.Data), p.Offset, p.Len, len(f.payload)))
		}
		f = frame{p.Kind, p.Word, append(f.payload, p.Data...)}
		last := p.Last()
		l.Consume()
		if last {
			return f, nil
		}
	}
}

func mixedFrames() []frame {
	noise := make([]byte, transport.MaxFrame+1000)
	rand.Read(noise)
	var frames []frame
	for round := range 4 {
		for _, size := range []int{0, 1, 63, 64, 65, smallPart, smallPart + 1, spreadFrom, 8, 100_000, transport.MaxFrame, 8, 8, 8, 8, 8, 8} {
			n := len(frames)
			frames = append(frames, frame{transport.Kind(n * 37), uint64(n) << (round * 16), noise[n:][:size]})
		}
	}
	return frames
}

func TestFramesArriveWholeAndInOrderBeforeTheClose(t *testing.T) {
	frames := mixedFrames()
	for _, s := range []setup{{1, false, false}, {1, true, false}, {3, false, false}, {3, true, false}, {1, false, true}, {2, true, true}} {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
			a, b := s.links(t)
			closed := make(chan error)
			go func() {
				var err error
				for _, f := range frames {
					err = errors.Join(err, send(a, f))
				}
				closed <- errors.Join(err, a.Close(t.Context()))
			}()
			for i, want := range frames {
				got, err := receive(b)
				if err != nil || got.kind != want.kind || got.word != want.word || !bytes.Equal(got.payload, want.payload) {
					t.Fatalf("frame %d: kind %d, word %d, %d bytes, %v", i, got.kind, got.word, len(got.payload), err)
				}
			}
			if _, err := receive(b); err != io.EOF {
				t.Errorf("after the last frame: %v", err)
			}
			if err := errors.Join(b.Close(t.Context()), <-closed); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLargeFramesUseEveryRail(t *testing.T) {
	a, b := setup{rails: 3, opaque: true}.links(t)
	for range 9 {
		if err := send(a, frame{payload: make([]byte, spreadFrom)}); err != nil {
			t.Fatal(err)
		}
		must(receive(b))
	}
	for i := range a.rails {
		if n := a.rails[i].out.stream.Socket().(*opaque).written.Load(); n < spreadFrom {
			t.Errorf("rail %d carried %d bytes", i, n)
		}
	}
}

func TestABrokenConnectionIsALossAfterWhatArrived(t *testing.T) {
	a, b := setup{rails: 1, secure: true}.links(t)
	a.Write(1, 2, []byte("last words"), nil)
	a.rails[0].out.stream.Close()
	if f := must(receive(b)); string(f.payload) != "last words" {
		t.Errorf("received %q", f.payload)
	}
	if _, err := receive(b); !errors.Is(err, transport.ErrPeerLost) || errors.Is(err, io.EOF) {
		t.Errorf("the ending is %v", err)
	}
	b.Write(1, 2, []byte("unheard"), nil)
	if err := b.Close(t.Context()); !errors.Is(err, transport.ErrPeerLost) {
		t.Errorf("Close: %v", err)
	}
}

func TestCloseReportsWhatThePeerDidNotTake(t *testing.T) {
	a, _ := setup{rails: 1}.links(t)
	_ = a.rails[0].out.stream.Socket().(*net.TCPConn).SetWriteBuffer(1 << 16)
	for range 32 {
		a.rails[0].out.write(false, nil, make([]byte, 1<<20), nil)
	}
	if a.Write(0, 0, nil, nil) != transport.NoRoom {
		t.Error("the backlog has no bound")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if err := a.Close(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Close: %v", err)
	}
}

func TestWaitReturnsForBytesThatAnotherReaderLeftBehind(t *testing.T) {
	a, b := setup{rails: 1}.links(t)
	if err := b.Wait(); err != nil { // the first returns at once
		t.Fatal(err)
	}
	var two [2 * headerSize]byte
	must(a.rails[0].out.stream.Socket().Write(two[:]))
	for b.Peek(transport.Messages) == nil {
	}
	b.Consume()
	if err := b.Wait(); err != nil || b.Peek(transport.Messages) == nil {
		t.Errorf("no second frame: %v", err)
	}
}

// A slowSocket counts its writes, each of which takes as long as a system call may.
type slowSocket struct {
	socket
	writes *atomic.Int64
}

func (s slowSocket) tryWrite(parts [][]byte) (int, error) {
	s.writes.Add(1)
	time.Sleep(50 * time.Microsecond)
	return s.socket.tryWrite(parts)
}

func TestConcurrentSmallFramesShareWrites(t *testing.T) {
	const senders, each = 8, 250
	a, b := setup{rails: 1, secure: true}.links(t) // with TLS, the flusher calls tryWrite too
	var writes atomic.Int64
	a.rails[0].out.socket = slowSocket{a.rails[0].out.socket, &writes}
	for range senders {
		go func() {
			for range each {
				a.Write(0, 0, []byte("12345678"), nil)
			}
		}()
	}
	for range senders * each {
		must(receive(b))
	}
	if n := writes.Load(); n > senders*each/2 {
		t.Errorf("%d frames took %d writes", senders*each, n)
	}
}

func TestBadHeadersAreProtocolErrors(t *testing.T) {
	for name, h := range map[string][headerSize]byte{
		"oversized":    {8: 0xff, 9: 0xff, 10: 0xff, 11: 0xff},
		"unknown rail": {13: 1},
		"unknown flag": {15: 1},
	} {
		x, y := socketPair(t)
		must(x.Write(h[:]))
		if _, err := receive(New([]*Stream{NewStream(y)}, time.Minute)); !errors.Is(err, transport.ErrProtocol) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// FuzzFrames feeds a link any bytes, cut anywhere. It must yield no more than
// it was given, in well-formed pieces, and then end.
func FuzzFrames(f *testing.F) {
	var h [headerSize]byte
	header{kind: 3, word: 9, length: 70}.encode(&h)
	f.Add(append(h[:], make([]byte, 70+headerSize)...), uint8(5))
	header{farewell: true}.encode(&h)
	f.Add(h[:], uint8(200))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		x, y := net.Pipe()
		defer y.Close()
		go func() {
			defer x.Close()
			for part := range slices.Chunk(data, int(step)+1) {
				_, _ = x.Write(part)
			}
		}()
		l, left := New([]*Stream{NewStream(y)}, time.Minute), len(data)
		for {
			got, err := receive(l)
			if err == io.EOF || errors.Is(err, transport.ErrPeerLost) || errors.Is(err, transport.ErrProtocol) {
				return
			}
			if left -= headerSize + len(got.payload); err != nil || left < 0 {
				t.Fatalf("%d bytes left, %v", left, err)
			}
		}
	})
}
