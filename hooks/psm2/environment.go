package psm2

import (
	"log/slog"
	"os"
)

// host is what sysfs says of this machine.
type host struct {
	card   bool // Omni-Path
	nvidia bool // NVIDIA's kernel driver
}

// without removes a variable from the environment until restore.
func without(name string) (restore func()) {
	value, set := os.LookupEnv(name)
	if !set {
		return func() {}
	}
	_ = os.Unsetenv(name) // these fail only for a malformed name
	return func() { _ = os.Setenv(name, value) }
}

// withDefault gives a variable a value until restore, unless it has one.
func withDefault(name, value string) (restore func(), applied bool) {
	if _, set := os.LookupEnv(name); set {
		return func() {}, false
	}
	_ = os.Setenv(name, value)
	return func() {
		if os.Getenv(name) == value {
			_ = os.Unsetenv(name)
		}
	}, true
}

// devices is the default for PSM2_DEVICES. With a card it leaves out the
// shared-memory device, which makes a file and borrows two signals.
func (h host) devices() string {
	if h.card {
		return "self,hfi"
	}
	return "self,shm"
}

// cudaRule turns on PSM2's own CUDA support for a program that uses the GPU.
type cudaRule struct {
	warned bool
	undo   func()
}

// apply is called when PSM2 has been selected, before the library starts.
func (r *cudaRule) apply(h host, cudaHook bool, logger *slog.Logger) {
	if !cudaHook || !h.nvidia {
		return
	}
	undo, applied := withDefault("PSM2_CUDA", "1")
	if !applied {
		return
	}
	r.undo = undo
	if !r.warned {
		r.warned = true
		logger.Warn("vader: PSM2 was selected with the CUDA hook in use and PSM2_CUDA unset",
			"found", "an NVIDIA driver (/sys/module/nvidia)",
			"set", "PSM2_CUDA=1",
			"choose", "set PSM2_CUDA=1 if PSM2 may be given GPU buffers, or PSM2_CUDA=0, which is faster, if not")
	}
}

func (r *cudaRule) revert() {
	if r.undo != nil {
		r.undo()
		r.undo = nil
	}
}
