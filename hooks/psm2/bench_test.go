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
	"strconv"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/transport"
)

func init() { roles["play"] = play }

const largestTrial = 16 << 20

// A trial is some rounds of pingpong. With Touch, each sender writes a word in
// every cache line and each receiver checks it.
type trial struct{ Size, Rounds, Touch int32 }

// BenchmarkPingpong alternates short trials of the link and of the bare library,
// and reports the median half round trips and the median of their ratios. The
// floor, the bare library's 8 bytes, shows whether the two cores shared a cache.
func BenchmarkPingpong(b *testing.B) {
	needLibrary(b)
	program, cores := compile(b, "-O2", "testdata/pingpong.c", "-l:libpsm2.so.2"), allowedCores()
	if len(cores) < 2 {
		b.Skip("needs two cores")
	}
	b.Run("bound", func(b *testing.B) { comparePingpong(b, program, cores) })
	b.Run("unbound", func(b *testing.B) { comparePingpong(b, program, nil) })
}

func comparePingpong(b *testing.B, program string, cores []string) {
	bare := startPair(b, cores, func(side string) *exec.Cmd { return exec.Command(program, side) })
	link := startPair(b, cores, func(side string) *exec.Cmd { return testenv.Command("play", side) })
	for touch, workload := range []string{"untouched", "pingpong"} {
		for _, size := range []int32{8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, largestTrial} {
			t := trial{size, max(2, min(1000, 16<<20/size)), int32(touch)}
			b.Run(workload+"/"+param.FormatSize(int(size)), func(b *testing.B) {
				var ours, theirs, ratios, floors []float64
				for b.Loop() {
					x, y := link(t), bare(t)
					ours, theirs, ratios = append(ours, x), append(theirs, y), append(ratios, x/y)
					floors = append(floors, bare(trial{Size: 8, Rounds: 500}))
				}
				b.ReportMetric(median(ours), "ns/op")
				b.ReportMetric(median(theirs), "bare-ns/op")
				b.ReportMetric(median(ratios), "x-bare")
				b.ReportMetric(median(floors), "floor-ns")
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

// startPair starts two processes on a line, each on its own core if cores are
// given. The leader reads trials on its standard input, and prints their times.
func startPair(b *testing.B, cores []string, command func(side string) *exec.Cmd) func(trial) float64 {
	line := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	pair := []*exec.Cmd{command("lead"), command("follow")}
	in, out := must(pair[0].StdinPipe()), must(pair[0].StdoutPipe())
	for i, cmd := range pair {
		if cores != nil {
			cmd.Path, cmd.Args = testenv.Need(b, "taskset"), append([]string{"taskset", "-c", cores[i]}, cmd.Args...)
		}
		cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{os.NewFile(uintptr(line[i]), "line")}
		must(0, errors.Join(cmd.Start(), cmd.ExtraFiles[0].Close()))
	}
	b.Cleanup(func() { must(0, errors.Join(in.Close(), pair[0].Wait(), pair[1].Wait())) })
	return func(t trial) (ns float64) {
		must(fmt.Fprintln(in, t.Size, t.Rounds, t.Touch))
		must(fmt.Fscan(out, &ns))
		return ns
	}
}

func allowedCores() (cores []string) {
	var set unix.CPUSet
	must(0, unix.SchedGetaffinity(0, &set))
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	return cores
}

// play is testdata/pingpong.c, over the link.
func play(args []string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	endpoint := must(vader.Open(vader.Config{Hooks: []transport.Hook{New(Config{})}, Transports: Name}))
	line := os.NewFile(3, "line")
	if args[0] == "lead" {
		listener := must(endpoint.Listen(""))
		must(fmt.Fprintln(line, listener.Addr()))
		newPlayer(ctx, must(listener.Accept(ctx))).lead()
	} else {
		var address string
		must(fmt.Fscan(line, &address))
		newPlayer(ctx, must(endpoint.Dial(ctx, address))).follow()
	}
	return endpoint.Close()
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
	if t.Touch != 0 {
		touched := lines(msg)
		for i := range touched {
			touched[i][0] = uint64(round)
		}
	}
	p.send(msg)
}

// lines lets the loops over a message go without bounds checks, as they do in C.
func lines(msg []byte) [][8]uint64 {
	return unsafe.Slice((*[8]uint64)(unsafe.Pointer(&msg[0])), (len(msg)+63)/64)
}

func (p *player) take(t trial, round int32) {
	msg := p.in[:must(p.peer.Recv(p.ctx, 0, p.in)).Len]
	if t.Touch == 0 {
		return
	}
	touched := lines(msg)
	for i := range touched {
		if touched[i][0] != uint64(round) {
			panic("a message arrived damaged")
		}
	}
}

func (p *player) lead() {
	for {
		var t trial
		if _, err := fmt.Scan(&t.Size, &t.Rounds, &t.Touch); err != nil {
			return
		}
		p.send(must(binary.Append(nil, binary.LittleEndian, t)))
		p.give(t, 0)
		p.take(t, 0)
		start := time.Now()
		for round := range t.Rounds {
			p.give(t, round+1)
			p.take(t, round+1)
		}
		fmt.Println(float64(time.Since(start)) / float64(t.Rounds) / 2)
	}
}

func (p *player) follow() {
	for {
		got, err := p.peer.Recv(p.ctx, 0, p.in)
		if errors.Is(err, io.EOF) {
			return
		}
		var t trial
		must(binary.Decode(p.in[:must(got, err).Len], binary.LittleEndian, &t))
		for round := range t.Rounds + 1 {
			p.take(t, round)
			p.give(t, round)
		}
	}
}
