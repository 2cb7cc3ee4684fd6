//go:build linux && amd64 && !nodlopen

package psm2

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/transport"
)

func init() { roles["pong"] = pong }

const largestTrial = 16 << 20

// A trial is some rounds of pingpong. With Touch, each sender writes a word in
// every cache line and each receiver checks it.
type trial struct{ Size, Rounds, Touch int32 }

// BenchmarkPingpong alternates short trials of the link and of the bare library,
// and reports the median half round trips and the median of their ratios.
func BenchmarkPingpong(b *testing.B) {
	needLibrary(b)
	bare, link := startBare(b), startLink(b)
	for touch, workload := range []string{"untouched", "pingpong"} {
		for _, size := range []int32{8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, largestTrial} {
			t := trial{size, max(2, min(1000, 16<<20/size)), int32(touch)}
			b.Run(workload+"/"+param.FormatSize(int(size)), func(b *testing.B) {
				var ours, theirs, ratios []float64
				for b.Loop() {
					x, y := link(t), bare(t)
					ours, theirs, ratios = append(ours, x), append(theirs, y), append(ratios, x/y)
				}
				b.ReportMetric(median(ours), "ns/op")
				b.ReportMetric(median(theirs), "bare-ns/op")
				b.ReportMetric(median(ratios), "x-bare")
			})
		}
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(b *testing.B, cmd *exec.Cmd, stop func() error) {
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := errors.Join(stop(), cmd.Wait()); err != nil {
			b.Error(err)
		}
	})
}

func startBare(b *testing.B) func(trial) float64 {
	cmd := exec.Command(compile(b, "-O2", "testdata/pingpong.c", "-l:libpsm2.so.2"))
	in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	start(b, cmd, in.Close)
	return func(t trial) (ns float64) {
		must(fmt.Fprintln(in, t.Size, t.Rounds, t.Touch))
		must(fmt.Fscan(out, &ns))
		return ns
	}
}

func openByName() *vader.Endpoint {
	return must(vader.Open(vader.Config{Hooks: []transport.Hook{New(Config{})}, Transports: Name}))
}

func startLink(b *testing.B) func(trial) float64 {
	endpoint := openByName()
	listener := must(endpoint.Listen(""))
	start(b, testenv.Command("pong", listener.Addr()), endpoint.Close)
	p := newPlayer(b.Context(), must(listener.Accept(b.Context())))
	return func(t trial) float64 {
		p.send(must(binary.Append(nil, binary.LittleEndian, t)))
		p.give(t, 0)
		p.take(t, 0)
		began := time.Now()
		for round := range t.Rounds {
			p.give(t, round+1)
			p.take(t, round+1)
		}
		return float64(time.Since(began)) / float64(t.Rounds) / 2
	}
}

func pong(args []string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	endpoint := openByName()
	p := newPlayer(ctx, must(endpoint.Dial(ctx, args[0])))
	for {
		if _, err := p.peer.Recv(ctx, 0, p.in); errors.Is(err, io.EOF) {
			return endpoint.Close()
		} else if err != nil {
			return err
		}
		var t trial
		must(binary.Decode(p.in, binary.LittleEndian, &t))
		for round := range t.Rounds + 1 {
			p.take(t, round)
			p.give(t, round)
		}
	}
}

type player struct {
	ctx     context.Context
	peer    *vader.Peer
	out, in []byte
}

func newPlayer(ctx context.Context, peer *vader.Peer) *player {
	return &player{ctx, peer, slices.Repeat([]byte{1}, largestTrial), make([]byte, largestTrial)}
}

func (p *player) send(msg []byte) { must(0, p.peer.Send(p.ctx, 0, msg)) }

func (p *player) give(t trial, round int32) {
	msg := p.out[:t.Size]
	for i := 0; t.Touch != 0 && i < len(msg); i += 64 {
		binary.LittleEndian.PutUint64(msg[i:], uint64(round))
	}
	p.send(msg)
}

func (p *player) take(t trial, round int32) {
	msg := p.in[:must(p.peer.Recv(p.ctx, 0, p.in)).Len]
	for i := 0; t.Touch != 0 && i < len(msg); i += 64 {
		if binary.LittleEndian.Uint64(msg[i:]) != uint64(round) {
			panic("a message arrived damaged")
		}
	}
}
