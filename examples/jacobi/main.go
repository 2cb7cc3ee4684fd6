// Jacobi solves Laplace's equation on a square whose top edge is hot. Each rank
// holds a band of rows and swaps its edge rows with its neighbours. The answer
// is the same, to the bit, for any number of ranks.
//
//	go build -o . ./cmd/vader ./examples/jacobi
//	./vader run -n 4 ./jacobi
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group"
)

func main() {
	size := flag.Int("size", 64, "points along a side")
	tolerance := flag.Float64("tolerance", 1e-4, "stop once no point changes by more")
	flag.Parse()
	if err := run(context.Background(), *size, *tolerance); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, size int, tolerance float64) (err error) {
	g, err := group.Join(ctx, vader.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	if size < g.Size() || !(tolerance > 0) {
		return fmt.Errorf("want a size of at least %d, a row for each rank, and a tolerance above 0", g.Size())
	}

	b := newBand(size, g.Rank(), g.Size())
	steps := 0
	for change := []float64{math.Inf(1)}; change[0] > tolerance; steps++ {
		if err := b.swapHalos(ctx, g); err != nil {
			return err
		}
		change[0] = b.relax()
		if err := group.AllReduce(ctx, g, change, group.Max); err != nil {
			return err
		}
	}

	// One rank has each row's sum and the rest have 0, so no rounding depends on the ranks.
	rowSums := make([]float64, size)
	for i, row := range b.rows[1 : len(b.rows)-1] {
		rowSums[b.first+i] = sum(row)
	}
	if err := group.Reduce(ctx, g, 0, rowSums, group.Sum); err != nil {
		return err
	}
	if g.Rank() == 0 {
		fmt.Printf("%d steps, mean temperature %v\n", steps, sum(rowSums)/float64(size*size))
	}
	return nil
}

// A band is one rank's rows, inside a border of one point: the square's edge or a halo.
type band struct {
	first      int // the number of its first row in the square
	rows, next [][]float64
	wire       []byte // a row in transit
}

func newBand(size, rank, ranks int) *band {
	b := &band{first: rank * size / ranks, wire: make([]byte, 8*(size+2))}
	for range (rank+1)*size/ranks - b.first + 2 {
		b.rows, b.next = append(b.rows, make([]float64, size+2)), append(b.next, make([]float64, size+2))
	}
	if rank == 0 {
		for x := range b.rows[0] {
			b.rows[0][x], b.next[0][x] = 1, 1
		}
	}
	return b
}

// relax moves every point to the mean of its neighbours and returns the greatest change.
func (b *band) relax() (change float64) {
	for y := 1; y < len(b.rows)-1; y++ {
		above, row, below, next := b.rows[y-1], b.rows[y], b.rows[y+1], b.next[y]
		for x := 1; x < len(row)-1; x++ {
			next[x] = (above[x] + below[x] + row[x-1] + row[x+1]) / 4
			change = max(change, math.Abs(next[x]-row[x]))
		}
	}
	b.rows, b.next = b.next, b.rows
	return change
}

// swapHalos pairs each even rank with the one after it, and then with the one before.
func (b *band) swapHalos(ctx context.Context, g *group.Group) error {
	for phase := range 2 {
		other, edge, halo := g.Rank()-1, b.rows[1], b.rows[0]
		if last := len(b.rows) - 1; g.Rank()%2 == phase {
			other, edge, halo = g.Rank()+1, b.rows[last-1], b.rows[last]
		}
		if other < 0 || other == g.Size() {
			continue
		}
		peer, err := g.Peer(ctx, other)
		if err != nil {
			return err
		}
		// A long row's send waits for its receive, so one of the two must receive first.
		for _, sending := range []bool{g.Rank() < other, g.Rank() > other} {
			if sending {
				err = b.send(ctx, peer, edge)
			} else {
				err = b.recv(ctx, peer, halo)
			}
			if err != nil {
				return fmt.Errorf("swapping rows with rank %d: %w", other, err)
			}
		}
	}
	return nil
}

func (b *band) send(ctx context.Context, peer *vader.Peer, row []float64) error {
	if _, err := binary.Encode(b.wire, binary.LittleEndian, row); err != nil {
		return err
	}
	return peer.Send(ctx, 0, b.wire)
}

func (b *band) recv(ctx context.Context, peer *vader.Peer, row []float64) error {
	status, err := peer.Recv(ctx, 0, b.wire)
	if err == nil {
		_, err = binary.Decode(b.wire[:status.Len], binary.LittleEndian, row)
	}
	return err
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
