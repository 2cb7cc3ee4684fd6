package main

import (
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, map[string]func([]string) error{"main": run}) }

func TestCollectsEveryRecord(t *testing.T) {
	out, err := testenv.Command("main", "-clients", "20").CombinedOutput()
	if want := "2000 records from 20 clients, 0 of them lost\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
