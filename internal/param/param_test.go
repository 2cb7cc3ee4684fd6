package param

import (
	"bytes"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"
)

func expect[T comparable](t *testing.T, p *Param[T], inCode T, text string, want T) {
	t.Helper()
	t.Setenv(p.Variable, text)
	got := inCode
	if err := p.Resolve(&got); err != nil || got != want {
		t.Errorf("%s=%q, in code %v: got %v, %v; want %v", p.Variable, text, inCode, got, err, want)
	}
}

func TestCodeWinsOverEnvironmentOverDefault(t *testing.T) {
	expect(t, FboxMax, 0, "", 32)
	expect(t, FboxMax, 0, "  ", 32)
	expect(t, FboxMax, 0, "7", 7)
	expect(t, FboxMax, 9, "7", 9)
	expect(t, FboxMax, 9, "nonsense", 9)
	expect(t, FboxMax, 9, "0", 9)
	expect(t, FboxMax, 0, "0", 0)
	expect(t, FboxMax, Off, "7", 0)
	expect(t, Spin, Off, "1ms", 0)
	expect(t, Plaintext, true, "false", true)
}

func TestValuesAreReadAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"16384", "16k", "16K", "16kb", "16KiB", " 16 kib ", "0.015625M"} {
		expect(t, EagerLimit, 0, text, 16384)
	}
	for _, text := range []string{"250us", "250µs", "250 US", "0.25ms"} {
		expect(t, Spin, 0, text, 250*time.Microsecond)
	}
	for _, text := range []string{"0", "off", " OFF"} {
		expect(t, Spin, 0, text, 0)
		expect(t, LoanLimit, 0, text, 0)
	}
	for text, want := range map[string]bool{"1": true, "Yes": true, "TRUE": true, "0": false, "off": false} {
		expect(t, Plaintext, false, text, want)
	}
	expect(t, Secret, "", " Taken Byte For Byte ", " Taken Byte For Byte ")
}

func TestBadValueNamesVariableValueAndRange(t *testing.T) {
	for variable, texts := range map[string][]string{
		"VADER_EAGER_LIMIT":   {"0", "-1", "2M", "64x", "k", "off", "1e30", "nan", "64,0"},
		"VADER_FBOX_SIZE":     {"5000", "2k"},
		"VADER_FBOX_MAX":      {"-2", "1.5", "many"},
		"VADER_MAX_MESSAGE":   {"9999999P"},
		"VADER_CLOSE_TIMEOUT": {"5", "0", "-1s"},
		"VADER_PLAINTEXT":     {"maybe"},
		"VADER_TRANSPORTS":    {"shm,^tcp", "^tpc", "^", ","},
	} {
		for _, text := range texts {
			t.Setenv(variable, text)
			for _, s := range Settings() {
				want := fmt.Sprintf("vader: %s=%q: want %s", variable, text, s.Allowed)
				if s.Variable == variable && !strings.HasPrefix(s.Error, want) {
					t.Errorf("got error %q, want %q", s.Error, want)
				}
			}
		}
	}
}

func TestSecretIsNeverShown(t *testing.T) {
	for _, text := range []string{"sesame", "sesame-and-long-enough"} {
		t.Setenv(Secret.Variable, text)
		s := Secret.Setting()
		if strings.Contains(fmt.Sprint(s), "sesame") || (s.Error != "") != (text == "sesame") {
			t.Errorf("%q: %+v", text, s)
		}
	}
}

func TestSelection(t *testing.T) {
	known := []string{"a", "b", "c"}
	for text, want := range map[string]string{ // capitals are asked for by name
		"": "abc", "All": "abc", "a": "A", " C , a,": "AC", "^a": "bc", "^ a, B": "c", "^a,^b": "c",
		"a,^b": "mixed", "d": `"d" is not one of a, b, c`, "^a,b,c": "nothing",
	} {
		s, err := ParseSelection(text, known)
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q: %v, want %s", text, err, want)
			}
			continue
		}
		got := ""
		for _, name := range known {
			if s.Names(name) {
				got += strings.ToUpper(name)
			} else if s.Allows(name) {
				got += name
			}
		}
		if got != want {
			t.Errorf("%q selects %q, want %q", text, got, want)
		}
	}
}

func TestFormatSizeIsExact(t *testing.T) {
	for n, want := range map[int]string{8: "8B", 1536: "1.5KiB", 5000: "5000", 65537: "65537", 1 << 30: "1GiB"} {
		if got := FormatSize(n); got != want {
			t.Errorf("FormatSize(%d) = %s, want %s", n, got, want)
		}
	}
}

func TestUnknownVariableIsWarnedOfOnce(t *testing.T) {
	warned.Clear()
	t.Setenv("VADER_SECERT", "sesame")
	t.Setenv("VADER_SPIN", "1ms")
	var log bytes.Buffer
	for range 2 {
		WarnUnknown(slog.New(slog.NewTextHandler(&log, nil)))
	}
	got := log.String()
	if strings.Count(got, "VADER_SECERT") != 1 || strings.Contains(got, "sesame") || strings.Contains(got, "VADER_SPIN") {
		t.Errorf("logged %q", got)
	}
}

var update = flag.Bool("update", false, "rewrite the table in docs/configuration.md")

func TestDocumentationMatchesTable(t *testing.T) {
	if largest < 1<<40 {
		t.Skip("the table gives the sizes of a 64-bit process")
	}
	const path, head = "../../docs/configuration.md", "| Field | Variable | Default | Allowed | Meaning |\n|---|---|---|---|---|\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want := ""
	for _, s := range Settings() {
		want += fmt.Sprintf("| `%s` | `%s` | %s | %s | %s |\n", s.Field, s.Variable, s.Default, s.Allowed, s.Help)
	}
	before, rest, _ := strings.Cut(string(page), head)
	_, after, _ := strings.Cut("\n"+rest, "\n\n")
	fresh := before + head + want + "\n" + after
	switch {
	case fresh == string(page):
	case *update:
		if err := os.WriteFile(path, []byte(fresh), 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("%s is out of date: run go test ./internal/param -update", path)
	}
}
