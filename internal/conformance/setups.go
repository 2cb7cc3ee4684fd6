package conformance

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/vaderipc/vader"
)

// OtherBinaryVariable names the environment variable that holds the path of
// the same test binary, built for another word size.
const OtherBinaryVariable = "TEST_OTHER_BINARY"

// Setups returns the setups that need no hook.
func Setups() []Setup {
	const processes = Processes | Death | canStop
	setups := []Setup{
		{
			Name: "memory", Offers: Death | OutlivesSender, Transport: memoryName,
			Configure: useMemoryLinks,
		},
		{
			Name: "tcp_plain", Offers: processes | NoAllocation, Transport: "tcp", Address: "tcp://127.0.0.1:0",
			Configure: func(_ *End, cfg *vader.Config) { cfg.Transports, cfg.Plaintext = "tcp", true },
		},
		{
			Name: "tcp_tls", Offers: processes, Transport: "tcp", Address: "tcp://127.0.0.1:0",
			Configure: func(_ *End, cfg *vader.Config) {
				cfg.Transports, cfg.Secret = "tcp", "the conformance suite's own secret"
			},
		},
		{
			Name: "unix", Offers: processes | NoAllocation, Transport: "unix",
			Configure: func(_ *End, cfg *vader.Config) { cfg.Transports = "unix" },
		},
	}
	if runtime.GOOS != "linux" {
		return setups
	}
	shared := func(name string, configure func(*End, *vader.Config)) Setup {
		return Setup{Name: name, Offers: processes | OutlivesSender | NoAllocation, Transport: "shm", Configure: configure}
	}
	setups = append(setups,
		shared("fastbox", nil),
		shared("fastbox_off", func(_ *End, cfg *vader.Config) { cfg.FboxMax, cfg.SingleCopy = vader.Off, "emulated" }),
		shared("fastbox_exhausted", exhaustFastboxes),
		Setup{Name: "one_process", Transport: "shm"},
	)
	if other := os.Getenv(OtherBinaryVariable); other != "" {
		for _, side := range []Side{A, B} {
			mixed := shared("other_binary_as_"+string(side), nil)
			mixed.Require = func(t *testing.T) { t.Logf("%s with %s", runtime.GOARCH, other) }
			mixed.Command = func(s Side, cmd *exec.Cmd) {
				if s == side {
					cmd.Path = other
				}
			}
			setups = append(setups, mixed)
		}
	}
	return setups
}

// exhaustFastboxes gives the end's only fastbox to a bystander.
func exhaustFastboxes(e *End, cfg *vader.Config) {
	cfg.FboxMax, cfg.FboxThreshold = 1, 1
	e.opened = func() {
		bystander, err := vader.Open(vader.Config{})
		e.Check(err)
		e.Cleanup(func() { _ = bystander.Close() })
		listener, err := bystander.Listen("")
		e.Check(err)
		peer, err := e.Endpoint.Dial(e.Ctx, listener.Addr())
		e.Check(err)
		for range 4 {
			e.Check(peer.Send(e.Ctx, 0, nil))
		}
	}
}
