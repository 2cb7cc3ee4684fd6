package stress

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{
		"worker": func([]string) error { return Work(os.Stdin, os.Stdout) },
	})
}

func TestEveryOperationSurvivesKillsAndStops(t *testing.T) {
	for name, tcp := range map[string]bool{"local": false, "tcp": true} {
		t.Run(name, func(t *testing.T) {
			ctx, enough := context.WithCancel(t.Context())
			defer enough()
			_, err := Run(ctx, Options{
				Duration: time.Hour, Processes: 3, KillEvery: 100 * time.Millisecond, StopEvery: 300 * time.Millisecond,
				MaxSize: 256 << 10, TCP: tcp, Interval: 10 * time.Millisecond,
				Worker: func() *exec.Cmd { return testenv.Command("worker") },
				Progress: func(p Progress) {
					if p.Kills >= 5 && p.Conversations >= 20 && p.Cancelled > 0 && p.OneSided > 0 {
						enough()
					}
				},
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestLossOfALivingWorkerIsAFault(t *testing.T) {
	s := &supervisor{killed: []bool{false, true}, processes: []*process{nil}}
	witness := &process{contact: contact{ID: 0, Address: "a"}}
	if err := s.hear(witness, &report{Losses: []loss{{ID: 1}}}); err != nil {
		t.Errorf("the loss of a killed worker: %v", err)
	}
	if err := s.hear(witness, &report{Losses: []loss{{0, "its cause"}}}); err == nil || !strings.Contains(err.Error(), "its cause") {
		t.Errorf("the loss of a living worker: %v", err)
	}
}
