//go:build linux && amd64 && !nodlopen

package psm2

import (
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
)

func byName(_ *conformance.End, cfg *vader.Config) {
	cfg.Hooks = append(cfg.Hooks, New(Config{}))
	cfg.Transports, cfg.Secret = "psm2,tcp", "a secret for the tests alone"
}

var overLibrary = conformance.Setup{
	Name:      "psm2",
	Offers:    conformance.Processes | conformance.Death | conformance.Stopping,
	Address:   "tcp://127.0.0.1:0",
	Transport: Name,
	Configure: byName,
	Require:   func(t *testing.T) { needLibrary(t) },
}

var promises = conformance.Suite{Role: "promises", Setups: []conformance.Setup{overLibrary}, Cases: conformance.Messages()}

func init() { roles[promises.Role] = promises.Serve }

func TestConformance(t *testing.T) { promises.Run(t) }
