//go:build linux && (amd64 || arm64) && !nodlopen

package cuda_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/hooks/internal/dl"
)

func addressOf(b []byte) cuda.Pointer { return cuda.Pointer(uintptr(unsafe.Pointer(&b[0]))) }

func TestOpenSaysWhatIsWrongWithTheDriver(t *testing.T) {
	for want, library := range map[string]string{
		"cannot load":                   filepath.Join(t.TempDir(), "absent.so"),
		"lacks cuIpcGetMemHandle":       buildStandIn(t, "-DNO_IPC"),
		"CUDA 10.2, and 11.0 or later":  buildStandIn(t, "-DVERSION=10020"),
		"cuInit: CUDA_ERROR_NO_DEVICE ": buildStandIn(t, "-DINIT_RESULT=100"),
	} {
		if _, err := cuda.Open(cuda.Config{Library: library}); !errors.Is(err, cuda.ErrNoDriver) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrNoDriver and %q", err, want)
		}
	}
}

// The other tests mean little unless the stand-in notices these mistakes.
func TestStandInEnforcesTheContract(t *testing.T) {
	library := buildStandIn(t)
	g := openGPU(library, 0)
	var get, open dl.Func
	if err := dl.Load(library, map[string]*dl.Func{"cuIpcGetMemHandle": &get, "cuIpcOpenMemHandle_v2": &open}); err != nil {
		t.Fatal(err)
	}
	fails := func(mistake string, code int32) {
		if code == 0 {
			t.Errorf("%s succeeded", mistake)
		}
	}
	a, b, c := uintptr(g.alloc(8)), uintptr(g.alloc(8)), uintptr(g.alloc(8))
	fails("a call with no current context", g.call("cuMemFree_v2", a))
	g.inContext(func() {
		type handle struct{ Words [8]uint64 }
		var own handle
		if get.Call(uintptr(unsafe.Pointer(&own)), a) != 0 {
			t.Error("cannot make a handle")
		}
		fails("opening one's own handle", dl.Typed[func(*uint64, handle, uint32) int32](open)(new(uint64), own, 1))

		var other uintptr
		g.must("cuStreamCreate", uintptr(unsafe.Pointer(&other)), 0)
		g.must("cuMemcpyAsync", b, a, 8, other)
		fails("reading before synchronizing", g.call("cuMemcpyAsync", c, b, 8, g.stream))
		fails("freeing before synchronizing", g.call("cuMemFree_v2", b))
		fails("copying past an allocation", g.call("cuMemcpyAsync", c, a, 9, g.stream))
	})
}
