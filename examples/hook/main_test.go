package main

import (
	"context"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/testenv"
)

var suite = conformance.Suite{Role: "promises", Cases: conformance.Messages(), Setups: []conformance.Setup{{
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
