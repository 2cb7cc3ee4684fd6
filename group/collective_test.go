//go:build linux

package group

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/board"
	"github.com/vaderipc/vader/internal/spin"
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
	bothWays(t, collectivesMatchASerialReference)
}

func collectivesMatchASerialReference(t *testing.T, cfg vader.Config) {
	for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 64} {
		if size > board.MaxRanks && cfg.SingleCopy == "" {
			return // too many for a board
		}
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			groups := newTeam(t, size, cfg)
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
			if on := groups[0].collective.board != nil; on != (size > 1 && cfg.SingleCopy == "") {
				t.Errorf("on a board: %t", on)
			}
		})
	}
}

func TestVectorsOfManySegments(t *testing.T) {
	for name, cfg := range map[string]vader.Config{
		"board":                    {},
		"board, every wait sleeps": {Spin: vader.Off},
		"messages":                 byMessages,
		"every send waits":         {SingleCopy: "emulated", EagerLimit: 1 << 10, MaxUnreceived: 4 << 10},
		"no fastboxes":             {SingleCopy: "emulated", FboxMax: vader.Off, Spin: vader.Off},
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

func TestSumAddsEveryTypeAtEveryLength(t *testing.T) {
	checkSum[int8](t)
	checkSum[uint16](t)
	checkSum[int32](t)
	checkSum[uint64](t)
	checkSum[int](t)
	checkSum[float32](t)
	checkSum[float64](t)
	checkSum[complex64](t)
	checkSum[complex128](t)
}

func checkSum[T Number](t *testing.T) {
	t.Helper()
	const most = 3 * leastWide
	acc, in := make([]T, most+2), make([]T, most+2)
	for n := range most {
		for i := range recast[byte](acc) { // carries from byte to byte, and is never a NaN
			recast[byte](acc)[i], recast[byte](in)[i] = byte(0x80+rand.N(0x70)), byte(0x80+rand.N(0x70))
		}
		want := slices.Clone(acc)
		for i := range n {
			want[1+i] += in[i]
		}
		if Sum(acc[1:1+n], in[:n]); !slices.Equal(acc, want) {
			t.Fatalf("the sum of %d of %T is wrong", n, acc[0])
		}
	}
}

func TestBarrierWaitsForEveryRank(t *testing.T) { bothWays(t, barrierWaitsForEveryRank) }

func barrierWaitsForEveryRank(t *testing.T, cfg vader.Config) {
	for _, size := range []int{1, 2, 3, 8, 9, 64} {
		if size > board.MaxRanks && cfg.SingleCopy == "" {
			return // too many for a board
		}
		var arrivals atomic.Int64
		must(t, newTeam(t, size, cfg).each(func(g *Group) error {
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
	bothWays(t, roundingIsTheSameEverywhereAndEveryTime)
}

func roundingIsTheSameEverywhereAndEveryTime(t *testing.T, cfg vader.Config) {
	for _, size := range []int{2, 7} {
		groups := newTeam(t, size, cfg)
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
	groups := newTeam(t, size, vader.Config{SingleCopy: "emulated", MaxUnreceived: 64 << 20})
	bytesSent := func(g *Group) uint64 { return g.Endpoint().Stats().Sent.Total().Bytes }
	var combined, mostAhead uint64
	slowSum := func(acc, in []int64) {
		mostAhead = max(mostAhead, bytesSent(groups[1])+bytesSent(groups[2])-combined)
		for range 20 {
			spin.YieldCore()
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
	groups := newTeam(t, 2, byMessages)
	must(t, groups.barrier(ctx)...) // the first collective waits for every rank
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

func TestCollectivesDoNotAllocate(t *testing.T) { bothWays(t, collectivesDoNotAllocate) }

func collectivesDoNotAllocate(t *testing.T, cfg vader.Config) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes sync.Pool drop items")
	}
	groups := newTeam(t, 2, cfg)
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
