package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group"
	"github.com/vaderipc/vader/internal/bench"
)

// crowd is the number of ranks that share two CPUs.
const crowd = 8

// A collective does step i on values. mpi/collectives.c has their twins.
type collective func(s *bench.Side, g *group.Group, i int, values []float64) error

func init() {
	vectors := []int{8, 64 << 10, 16 << 20}
	for _, ranks := range []int{2, crowd} {
		var cells []bench.Cell
		add := func(name, help string, sizes []int, step collective) {
			w := bench.Workload{
				Name: fmt.Sprintf("%s-%d", name, ranks), Help: fmt.Sprintf("%s, among %d ranks on two CPUs", help, ranks),
				Sizes: sizes, FixedSize: len(sizes) == 1, Clients: ranks - 1, TwoCPUs: true, Prepare: step.among(ranks),
			}
			bench.Workloads, cells = append(bench.Workloads, w), append(cells, w.Cells()...)
		}
		add("barrier", "a barrier", []int{0}, func(s *bench.Side, g *group.Group, _ int, _ []float64) error {
			return g.Barrier(s.Ctx)
		})
		add("broadcast", "a broadcast from each rank in turn", vectors, func(s *bench.Side, g *group.Group, i int, values []float64) error {
			return group.Broadcast(s.Ctx, g, i%ranks, values)
		})
		add("allreduce", "a sum of float64s in place", vectors, func(s *bench.Side, g *group.Group, _ int, values []float64) error {
			return group.AllReduce(s.Ctx, g, values, group.Sum)
		})
		targets = append(targets, target{
			group: "collectives", title: fmt.Sprintf("collectives of %d ranks over ompi5", ranks),
			cells: cells, theirs: []string{"ompi5"}, worst: 1,
		})
	}
}

// member is a worker process's state. It serves one contender, with one number of ranks.
var member struct {
	group  *group.Group
	values []float64 // zeros, which stay zeros
	steps  int
}

func (step collective) among(ranks int) func(*bench.Side, int) (bench.Loop, error) {
	return func(s *bench.Side, size int) (bench.Loop, error) {
		if member.group == nil {
			if err := joinGroup(s, ranks); err != nil {
				return nil, err
			}
		}
		if len(member.values) < size/8 {
			member.values = make([]float64, size/8)
			clear(member.values) // takes the page faults now
		}
		return func(n int) error {
			for range n {
				if err := step(s, member.group, member.steps, member.values[:size/8]); err != nil {
					return err
				}
				member.steps++
			}
			return member.group.Barrier(s.Ctx)
		}, nil
	}
}

// joinGroup names the job after the address at which the contender's processes met.
func joinGroup(s *bench.Side, ranks int) error {
	info := s.Peer.Info()
	if info.Transport != "shm" {
		return errors.New("the collectives are timed on shared memory only")
	}
	err := errors.Join(os.Setenv("VADER_JOB", cmp.Or(info.RemoteAddr, info.LocalAddr)), os.Unsetenv("VADER_ROOT"),
		os.Setenv("VADER_RANK", strconv.Itoa(s.Rank)), os.Setenv("VADER_SIZE", strconv.Itoa(ranks)))
	if err == nil {
		member.group, err = group.Join(s.Ctx, vader.Config{})
	}
	if err == nil {
		s.OnClose(member.group.Close)
	}
	return err
}
