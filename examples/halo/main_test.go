package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, map[string]func([]string) error{"main": run}) }

func TestTwoProcessesAgreeWithOne(t *testing.T) {
	const steps = 100
	hot, cold := half{2: {width / 2: heat}}, half{}
	for range steps {
		hot, cold = hot.next(&cold[0]), cold.next(&hot[0])
	}
	out, err := testenv.Command("main", "-steps", fmt.Sprint(steps)).CombinedOutput()
	for name, cells := range map[string]*half{"hot": &hot, "cold": &cold} {
		if want := fmt.Sprintf("%s half: %.3f\n", name, cells.total()); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("got %q, %v; want %q in it", out, err, want)
		}
	}
}
