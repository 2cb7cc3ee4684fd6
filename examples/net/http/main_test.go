package main

import (
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, map[string]func([]string) error{"main": run}) }

func TestSmallAndLargePostsAreAnswered(t *testing.T) {
	out, err := testenv.Command("main").CombinedOutput()
	if want := "POST /count: 5 bytes\nPOST /count: 1048576 bytes\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
