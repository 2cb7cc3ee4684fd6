package main

import (
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestStressRefusesBadFlags(t *testing.T) {
	for _, flag := range []string{"--duration=0", "--processes=1", "--kill-every=-1s", "--max-size=0", "--max-size=big"} {
		name, _, _ := strings.Cut(flag, "=")
		output, err := testenv.Command("vader", "stress", flag).CombinedOutput()
		if err == nil || !strings.Contains(string(output), name) {
			t.Errorf("%s: got %v and %q, want an error that names the flag", flag, err, output)
		}
	}
}

func TestStressReportsAWorkerThatFails(t *testing.T) {
	if testenv.Emulated() {
		t.Skip("the command starts itself without the emulator")
	}
	cmd := testenv.Command("vader", "stress")
	cmd.Env = append(cmd.Env, "VADER_FBOX_SIZE=huge")
	output, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(output), "VADER_FBOX_SIZE") || strings.Contains(string(output), "ok:") {
		t.Errorf("got %v and %q, want the worker's error", err, output)
	}
}
