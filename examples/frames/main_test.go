package main

import (
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, map[string]func([]string) error{"main": run}) }

func TestEveryConsumerSeesEveryFrame(t *testing.T) {
	out, err := testenv.Command("main", "-frames", "7").CombinedOutput()
	if want := strings.Repeat("consumer: 7 frames intact\n", consumers); err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
