// Package model checks fastbox.pml, a model of the ring and of sleep and wake, with Spin.
package model

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

// How Spin reports the two ways to fail.
const (
	wrongData = "pan:1: assertion violated"
	lostWake  = "pan:1: invalid end state"
)

func TestModelHoldsAndNeedsEverySafeguard(t *testing.T) {
	model, err := os.ReadFile("fastbox.pml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "fastbox.pml"), model, 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(t *testing.T, program string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, output)
		}
		return string(output)
	}
	spin, gcc := testenv.Need(t, "spin"), testenv.Need(t, "gcc")
	run(t, spin, "-a", "fastbox.pml")
	run(t, gcc, "-DSAFETY", "-w", "-o", "pan", "pan.c")

	for omitted, want := range map[string]string{
		"NOTHING":             "errors: 0",
		"COMMIT_RELEASE":      wrongData,
		"COMMIT_FENCE":        lostWake,
		"NEXT_HEADER_ZEROING": wrongData,
		"PEEK_ACQUIRE":        wrongData,
		"PUBLISH_RELEASE":     wrongData,
		"PUBLISH_FENCE":       lostWake,
		"ARM_FENCE":           lostWake,
		"LAST_LOOK":           lostWake,
	} {
		t.Run("without_"+omitted, func(t *testing.T) {
			number := regexp.MustCompile(fmt.Sprintf(`#define %s +(\d)`, omitted)).FindSubmatch(model)
			t.Setenv("OMIT", string(number[1]))
			output := run(t, filepath.Join(dir, "pan"), "-n", "-w20")
			if !strings.Contains(output, want) || strings.Contains(output, "search depth too small") {
				t.Errorf("want a complete search with %q, got\n%s", want, output)
			}
			t.Log(regexp.MustCompile(`\d+ states, stored`).FindString(output))
		})
	}
}
