//go:build linux && amd64 && !nodlopen

package psm2

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/internal/dl"
	"github.com/vaderipc/vader/hooks/internal/gpu"
	"github.com/vaderipc/vader/transport"
)

func buildStandIn(t *testing.T, flags ...string) string {
	return compile(t, append(flags, "-shared", "-fPIC", "testdata/standin.c")...)
}

func askStandIn(t *testing.T, path, question string) bool {
	var f dl.Func
	if err := dl.Load(path, map[string]*dl.Func{question: &f}); err != nil {
		t.Fatal(err)
	}
	return f.Call() != 0
}

// hookOn returns a hook that sees a made-up sysfs.
func hookOn(h host, library string) *Hook {
	sysfs := fstest.MapFS{"class/infiniband/mlx5_0/x": {}, "module/nvidiafb/x": {}}
	if h.card {
		sysfs["class/infiniband/hfi1_0/x"] = &fstest.MapFile{}
	}
	if h.nvidia {
		sysfs["module/nvidia/version"] = &fstest.MapFile{}
	}
	hook := New(Config{Library: library})
	hook.sysfs = sysfs
	return hook
}

func unsetenv(t *testing.T, name string) {
	t.Setenv(name, "")
	must(0, os.Unsetenv(name))
}

func recordingLogger() (*slog.Logger, *strings.Builder) {
	log := new(strings.Builder)
	return slog.New(slog.NewTextHandler(log, nil)), log
}

func TestWhenTheHookIsChosen(t *testing.T) {
	for bits := range 16 {
		card, route := bits&1 != 0, transport.Route{SameHost: bits&2 != 0, Encrypted: bits&4 != 0, Named: bits&8 != 0}
		err := hookOn(host{card: card}, "never loaded").Accepts(route)
		if want := bits == 1 || bits >= 8; (err == nil) != want {
			t.Errorf("card %v, %+v: got %v, want chosen = %v", card, route, err, want)
		}
	}
}

func TestPSM2CUDATruthTable(t *testing.T) {
	standIn := buildStandIn(t)
	for _, value := range []string{"unset", "", "0", "1"} {
		for bits := range 8 {
			cudaHook, nvidia, selected := bits&1 != 0, bits&2 != 0, bits&4 != 0
			t.Run(fmt.Sprintf("value=%s,hook=%v,nvidia=%v,selected=%v", value, cudaHook, nvidia, selected), func(t *testing.T) {
				if t.Setenv("PSM2_CUDA", value); value == "unset" {
					unsetenv(t, "PSM2_CUDA")
				}
				if cudaHook {
					gpu.OpenHooks.Add(1)
					defer gpu.OpenHooks.Add(-1)
				}
				libraries.Delete(standIn)
				during, warnings := value, 0
				if bits == 7 && value == "unset" {
					during, warnings = "1", 1
				}
				checkCUDARule(t, hookOn(host{nvidia: nvidia}, standIn), selected, during, warnings)
			})
		}
	}
}

func psm2CUDA() string {
	if value, set := os.LookupEnv("PSM2_CUDA"); set {
		return value
	}
	return "unset"
}

// checkCUDARule opens, connects and closes an endpoint, twice.
func checkCUDARule(t *testing.T, hook *Hook, selected bool, during string, warnings int) {
	before := psm2CUDA()
	logger, log := recordingLogger()
	cfg := vader.Config{Hooks: []transport.Hook{hook}, Logger: logger}
	if selected {
		cfg.Transports = "psm2,shm"
	}
	for range 2 {
		endpoint := must(vader.Open(cfg))
		must(endpoint.Dial(t.Context(), must(endpoint.Listen("")).Addr()))
		if got := psm2CUDA(); got != during {
			t.Errorf("while open it is %q, want %q", got, during)
		}
		if selected && askStandIn(t, hook.library.path, "standInSawCUDA") != (during == "1") {
			t.Errorf("the library did not see %q", during)
		}
		must(0, endpoint.Close())
		if got := psm2CUDA(); got != before {
			t.Errorf("after Close it is %q, want %q", got, before)
		}
	}
	if got := strings.Count(log.String(), "choose="); got != warnings {
		t.Errorf("%d warnings, want %d:\n%s", got, warnings, log)
	}
}

func TestAnUnusableLibraryFallsBackAndSaysWhy(t *testing.T) {
	for want, library := range map[string]string{
		"cannot load":     filepath.Join(t.TempDir(), "absent.so"),
		"lacks psm2_poll": buildStandIn(t, "-DNO_POLL"),
		"API version 1.2": buildStandIn(t, "-DMAJOR=1"),
		"psm2_init: the stand-in refuses (8), with no Omni-Path card": buildStandIn(t, "-DINIT_RESULT=8"),
		"psm2_ep_connect: the stand-in":                               buildStandIn(t),
	} {
		logger, _ := recordingLogger()
		endpoint := must(vader.Open(vader.Config{Hooks: []transport.Hook{hookOn(host{}, library)}, Transports: "psm2,shm", Logger: logger}))
		address := must(endpoint.Listen("")).Addr()
		for range 2 {
			if info := must(endpoint.Dial(t.Context(), address)).Info(); info.Transport != "shm" || !strings.Contains(info.Fallback, want) {
				t.Errorf("got %s because %q, want shm because %q", info.Transport, info.Fallback, want)
			}
		}
		must(0, endpoint.Close())
	}
}

func TestACardThatCannotBeUsedWarnsOnce(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent.so")
	if err := hookOn(host{}, absent).Check(t.Context()); !errors.Is(err, ErrNoHardware) {
		t.Errorf("with no card, Check gives %v", err)
	}
	hook := hookOn(host{card: true}, absent)
	must(0, hook.Probe())
	defer hook.Close()
	logger, log := recordingLogger()
	for range 2 {
		if _, err := hook.Prepare(t.Context(), transport.Route{Logger: logger}); err == nil {
			t.Error("Prepare succeeded")
		}
	}
	if strings.Count(log.String(), "\n") != 1 {
		t.Errorf("want one warning, got:\n%s", log)
	}
	if err := hook.Check(t.Context()); err == nil || strings.Count(err.Error(), absent) != 1 {
		t.Errorf("with no library, Check gives %v", err)
	}
	if err := hookOn(host{card: true}, buildStandIn(t)).Check(t.Context()); err != nil {
		t.Errorf("with a library that opens, Check gives %v", err)
	}
}

func TestWithACardTheLibraryGetsNeitherAffinityNorSharedMemory(t *testing.T) {
	t.Setenv("HFI_FORCE_CPUAFFINITY", "1")
	unsetenv(t, "PSM2_DEVICES")
	standIn := buildStandIn(t)
	hook := hookOn(host{card: true}, standIn)
	must(0, hook.Probe())
	defer hook.Close()
	attempt := must(hook.Prepare(t.Context(), transport.Route{}))
	if askStandIn(t, standIn, "standInWouldPin") || askStandIn(t, standIn, "standInSawShm") {
		t.Error("the library would have pinned a thread, or used its shared-memory device")
	}
	if _, set := os.LookupEnv("PSM2_DEVICES"); set || os.Getenv("HFI_FORCE_CPUAFFINITY") != "1" {
		t.Error("the environment was not put back")
	}
	good := attempt.Address()
	for _, bad := range [][]byte{nil, good[:len(good)-1], append(good, 0), make([]byte, len(good))} {
		if _, err := attempt.Connect(t.Context(), bad); err == nil || !strings.Contains(err.Error(), "address") {
			t.Errorf("connecting to %x: %v", bad, err)
		}
	}
}
