package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, map[string]func([]string) error{"main": run}) }

func TestCallsAreAnsweredOrTimeOut(t *testing.T) {
	out, err := testenv.Command("main").CombinedOutput()
	got := strings.Join(slices.Sorted(strings.Lines(string(out))), "")
	if want := "hello: HELLO\nslow: context deadline exceeded\nworld: WORLD\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
