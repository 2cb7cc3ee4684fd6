//go:build linux && amd64 && !nodlopen

package psm2

import (
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
)

func byName(_ *conformance.End, cfg *vader.Config) {
	cfg.Hooks = append(cfg.Hooks, New(Config{}))
	cfg.Transports, cfg.Plaintext = "psm2,tcp", true // crypto/tls would allocate for each doorbell
}

var overLibrary = conformance.Setup{
	Name:      "psm2",
	Offers:    conformance.Processes | conformance.Death | conformance.Stopping | conformance.NoAllocation,
	Address:   "tcp://127.0.0.1:0",
	Transport: Name,
	Configure: byName,
	Require:   func(t *testing.T) { needLibrary(t) },
}

var promises = conformance.Suite{Role: "promises", Setups: []conformance.Setup{overLibrary}, Cases: append(conformance.Messages(), conformance.OneSided()...)}

func init() { roles[promises.Role] = promises.Serve }

func TestConformance(t *testing.T) { promises.Run(t) }
