package main

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/testenv"
)

// The example keeps every promise but one: for simplicity it allocates each frame.
var cases = slices.DeleteFunc(conformance.Messages(), func(c conformance.Case) bool { return strings.Contains(c.Name, "NotAllocate") })

var suite = conformance.Suite{Role: "promises", Cases: cases, Setups: []conformance.Setup{{
	Name: "deflate", Transport: "deflate", Address: "tcp://127.0.0.1:0",
	Offers: conformance.Processes | conformance.Death,
	Configure: func(_ *conformance.End, cfg *vader.Config) {
		cfg.Hooks = append(cfg.Hooks, deflate{})
		cfg.Transports, cfg.Secret = "deflate,tcp", "a secret for the tests alone"
	},
}}}

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{suite.Role: suite.Serve})
}

func TestConformance(t *testing.T) { suite.Run(t) }

func Example() {
	if err := run(context.Background()); err != nil {
		panic(err)
	}
	// Output: 6000 bytes over deflate
}
