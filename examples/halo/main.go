// Halo spreads heat through a plate that two processes share, half each. At
// every step each puts its edge row into the other's halo, then says so with an
// empty message:
//
//	go run ./examples/halo -steps 1000
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/vaderipc/vader"
)

const (
	width    = 128
	height   = 16 // of one half
	rowBytes = width * 8
	heat     = 1000.0
)

const (
	keyTag vader.Tag = iota
	haloTag
)

type row [width]float64

// A half is numbered from the shared edge outwards, so both sides run the same code.
type half [height]row

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("halo", flag.ExitOnError)
	steps := flags.Int("steps", 500, "number of time steps")
	join := flags.String("join", "", "be the cold half, beside the hot one at this address")
	_ = flags.Parse(args) // exits on error

	ep, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	defer ep.Close()
	tasks, ctx := errgroup.WithContext(context.Background())
	if *join != "" {
		peer, err := ep.Dial(ctx, *join)
		if err != nil {
			return err
		}
		return simulate(ctx, ep, peer, "cold", new(half), *steps)
	}
	listener, err := ep.Listen("")
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, os.Args[0], "-join", listener.Addr(), "-steps", fmt.Sprint(*steps))
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	tasks.Go(child.Run)
	tasks.Go(func() error {
		peer, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		return simulate(ctx, ep, peer, "hot", &half{2: {width / 2: heat}}, *steps)
	})
	return tasks.Wait()
}

func simulate(ctx context.Context, ep *vader.Endpoint, peer *vader.Peer, name string, cells *half, steps int) error {
	// The neighbour may be one step ahead, so steps take turns between two rows.
	halos, err := ep.Alloc(2*rowBytes, vader.ReadWrite)
	if err != nil {
		return err
	}
	defer halos.Close()
	theirs, err := swapKeys(ctx, peer, halos.Key())
	if err != nil {
		return err
	}
	defer theirs.Close()

	edge := make([]byte, rowBytes)
	for step := range steps {
		offset := step % 2 * rowBytes
		_, _ = binary.Encode(edge, binary.NativeEndian, cells[0][:]) // it fits
		if err := theirs.Put(ctx, int64(offset), edge); err != nil {
			return err
		}
		if err := peer.Send(ctx, haloTag, nil); err != nil {
			return err
		}
		if _, err := peer.Recv(ctx, haloTag, nil); err != nil { // their put is now visible
			return err
		}
		var halo row
		_, _ = binary.Decode(halos.Bytes()[offset:], binary.NativeEndian, halo[:])
		*cells = cells.next(&halo)
	}
	fmt.Printf("%s half: %.3f\n", name, cells.total())
	return nil
}

func swapKeys(ctx context.Context, peer *vader.Peer, key vader.Key) (*vader.Window, error) {
	if err := peer.Send(ctx, keyTag, key[:]); err != nil {
		return nil, err
	}
	if _, err := peer.Recv(ctx, keyTag, key[:]); err != nil {
		return nil, err
	}
	return peer.Attach(ctx, key)
}

// next averages each cell with its neighbours. No heat leaves by the outer edges.
func (h *half) next(halo *row) (next half) {
	inner := halo
	for y := range h {
		here, outer := &h[y], &h[min(y+1, height-1)]
		for x := range here {
			next[y][x] = (here[x] + inner[x] + outer[x] + here[max(x-1, 0)] + here[min(x+1, width-1)]) / 5
		}
		inner = here
	}
	return next
}

func (h *half) total() (sum float64) {
	for _, row := range h {
		for _, cell := range row {
			sum += cell
		}
	}
	return sum
}
