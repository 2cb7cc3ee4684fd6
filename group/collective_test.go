//go:build linux

package group

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/vaderipc/vader"
)

// vector returns a rank's values, which are small enough to add exactly.
func vector[T Real](rank, count int) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = T((i*7 + rank*rank*13 + i>>9) % 101)
	}
	return values
}

// checkCollectives compares each collective with a serial loop over combine.
func checkCollectives[T Real](t *testing.T, groups team, root, count int, op Op[T], combine func(a, b T) T) {
	t.Helper()
	vectors := make([][]T, len(groups))
	for rank := range vectors {
		vectors[rank] = vector[T](rank, count)
	}
	total := slices.Clone(vectors[0])
	for _, values := range vectors[1:] {
		for i, v := range values {
			total[i] = combine(total[i], v)
		}
	}
	ctx := t.Context()
	must(t, groups.each(func(g *Group) error {
		own := vectors[g.Rank()]
		check := func(name string, want []T, call func([]T) error) error {
			values := slices.Clone(own)
			if err := call(values); err != nil || slices.Equal(values, want) {
				return err
			}
			return fmt.Errorf("%s of %d with root %d is wrong on rank %d", name, count, root, g.Rank())
		}
		reduced := own
		if g.Rank() == root {
			reduced = total
		}
		return errors.Join(
			check("Broadcast", vectors[root], func(v []T) error { return Broadcast(ctx, g, root, v) }),
			check("Reduce", reduced, func(v []T) error { return Reduce(ctx, g, root, v, op) }),
			check("AllReduce", total, func(v []T) error { return AllReduce(ctx, g, v, op) }))
	})...)
}

func add[T Real](a, b T) T { return a + b }

func TestCollectivesMatchASerialReference(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 64} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			groups := newTeam(t, size, vader.Config{})
			for i, count := range []int{0, 1, shortVector / 8, shortVector/8 + 1, chunkSize/8 + 3} {
				checkCollectives[float64](t, groups, i*5%size, count, Sum, add)
			}
			checkCollectives(t, groups, size-1, 77, Min, func(a, b int32) int32 { return min(a, b) })
			checkCollectives(t, groups, size/2, 77, Max, func(a, b float32) float32 { return max(a, b) })
			checkCollectives(t, groups, 0, shortVector+1, func(acc, in []byte) {
				for i := range acc {
					acc[i] ^= in[i]
				}
			}, func(a, b byte) byte { return a ^ b })
		})
	}
}

func TestVectorsOfManySegments(t *testing.T) {
	for name, cfg := range map[string]vader.Config{
		"default":          {},
		"every send waits": {EagerLimit: 1 << 10, MaxUnreceived: 4 << 10},
		"no fastboxes":     {FboxMax: vader.Off, Spin: vader.Off},
	} {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int{2, 5} {
				groups := newTeam(t, size, cfg)
				checkCollectives[int64](t, groups, 1, shortVector/8, Sum, add)
				checkCollectives[int64](t, groups, 1, relaySize/8+segmentSize/8+1, Sum, add)
			}
		})
	}
}

func TestBarrierWaitsForEveryRank(t *testing.T) {
	for _, size := range []int{1, 2, 3, 9, 64} {
		var arrivals atomic.Int64
		must(t, newTeam(t, size, vader.Config{}).each(func(g *Group) error {
			for round := 1; round <= 10; round++ {
				arrivals.Add(1)
				if err := g.Barrier(t.Context()); err != nil {
					return err
				}
				if n := arrivals.Load(); n < int64(round*size) {
					t.Errorf("rank %d of %d left barrier %d after %d arrivals", g.Rank(), size, round, n)
				}
			}
			return nil
		})...)
	}
}

func TestRoundingIsTheSameEverywhereAndEveryTime(t *testing.T) {
	for _, size := range []int{2, 7} {
		groups := newTeam(t, size, vader.Config{})
		for _, count := range []int{100, 5000} {
			var first atomic.Pointer[[]uint64]
			must(t, groups.each(func(g *Group) error {
				for range 5 {
					random := rand.New(rand.NewPCG(uint64(g.Rank()), 0))
					values := make([]float64, count)
					for i := range values {
						values[i] = math.Ldexp(random.NormFloat64(), random.IntN(40))
					}
					values[0] = math.Float64frombits(0x7ff8<<48 + uint64(g.Rank())) // NaNs add unequally in the two orders
					if err := AllReduce(t.Context(), g, values, Sum); err != nil {
						return err
					}
					bits := recast[uint64](values)
					if first.CompareAndSwap(nil, &bits); !slices.Equal(bits, *first.Load()) {
						t.Errorf("rank %d of %d got other bits for %d values", g.Rank(), size, count)
					}
				}
				return nil
			})...)
		}
	}
}

func TestSlowRootIsNotFlooded(t *testing.T) {
	const size, length = 4, 16 << 20
	// The library alone would let a child run 64 MiB ahead.
	groups := newTeam(t, size, vader.Config{MaxUnreceived: 64 << 20})
	bytesSent := func(g *Group) uint64 { return g.Endpoint().Stats().Sent.Total().Bytes }
	var combined, mostAhead uint64
	slowSum := func(acc, in []int64) {
		mostAhead = max(mostAhead, bytesSent(groups[1])+bytesSent(groups[2])-combined)
		for range 20 {
			yieldCPU()
		}
		combined += uint64(8 * len(in))
		Sum(acc, in)
	}
	must(t, groups.each(func(g *Group) error {
		values, op := make([]int64, length/8), Sum[int64]
		if g.Rank() == 0 {
			op = slowSum
		}
		return Reduce(t.Context(), g, 0, values, op)
	})...)
	if combined != 2*length || mostAhead > 2*batchSize+1024 {
		t.Errorf("the root combined %d bytes and its two children ran %d ahead", combined, mostAhead)
	}
}

func TestCollectivesAndUserMessagesDoNotMeet(t *testing.T) {
	ctx := t.Context()
	groups := newTeam(t, 2, vader.Config{})
	to1, err0 := groups[0].Peer(ctx, 1)
	from0, err1 := groups[1].Peer(ctx, 0)
	must(t, err0, err1)
	must(t, to1.Send(ctx, 0, []byte("a")), Broadcast(ctx, groups[0], 0, []byte("b")), to1.Send(ctx, 0, []byte("c")),
		to1.Send(ctx, 0, []byte("d")), Broadcast(ctx, groups[0], 0, []byte("e")))
	got := make([]byte, 5)
	_, errA := from0.Recv(ctx, vader.AnyTag, got[0:1])
	_, errC := groups[1].Endpoint().Recv(ctx, vader.AnyTag, got[2:3])
	must(t, errA, errC, Broadcast(ctx, groups[1], 0, got[1:2]), Broadcast(ctx, groups[1], 0, got[4:5]))
	if _, err := from0.Recv(ctx, vader.AnyTag, got[3:4]); err != nil || string(got) != "abcde" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCollectivesDoNotAllocate(t *testing.T) {
	groups := newTeam(t, 2, vader.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, count := range []int{1, 8 << 10} {
		round := func(g *Group) func() {
			values := make([]float64, count)
			return func() {
				if err := errors.Join(g.Barrier(ctx), Broadcast(ctx, g, 0, values), Reduce(ctx, g, 1, values, Max),
					AllReduce(ctx, g, values, Sum)); err != nil {
					t.Error(err)
				}
			}
		}
		const rounds = 200
		must(t, groups.each(func(g *Group) error {
			if f := round(g); g.Rank() == 1 {
				for range rounds + 1 { // AllocsPerRun warms up once
					f()
				}
			} else if n := testing.AllocsPerRun(rounds, f); n > 0 {
				return fmt.Errorf("%v allocations a round for %d values", n, count)
			}
			return nil
		})...)
	}
}
