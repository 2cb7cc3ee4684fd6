package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{
		"jacobi": func([]string) error { return run(context.Background(), 13, 1e-3) },
	})
}

func solve(t *testing.T, size int) string {
	t.Helper()
	job := rand.Text()
	var answer strings.Builder
	ranks := make([]*exec.Cmd, size)
	for rank := range ranks {
		cmd := testenv.Command("jacobi")
		cmd.Env = append(cmd.Env, "VADER_JOB="+job, fmt.Sprint("VADER_RANK=", rank), fmt.Sprint("VADER_SIZE=", size))
		if cmd.Stderr = os.Stderr; rank == 0 {
			cmd.Stdout = &answer
		}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ranks[rank] = cmd
	}
	for rank, cmd := range ranks {
		if err := cmd.Wait(); err != nil {
			t.Errorf("rank %d of %d: %v", rank, size, err)
		}
	}
	return answer.String()
}

func TestAnswerDoesNotDependOnRanks(t *testing.T) {
	want := solve(t, 1)
	var steps int
	var mean float64
	// By symmetry, one hot edge of four gives a mean of 1/4, approached from below.
	if _, err := fmt.Sscanf(want, "%d steps, mean temperature %g", &steps, &mean); err != nil || mean < 0.22 || mean > 0.25 {
		t.Fatalf("one rank says %q (%v)", want, err)
	}
	for _, size := range []int{2, 3, 8} {
		if got := solve(t, size); got != want {
			t.Errorf("%d ranks say %q and one says %q", size, got, want)
		}
	}
}
