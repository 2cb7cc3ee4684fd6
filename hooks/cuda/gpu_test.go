//go:build linux && (amd64 || arm64) && !nodlopen

package cuda_test

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/hooks/internal/dl"
	"github.com/vaderipc/vader/internal/testenv"
)

const realDriver = "libcuda.so.1"

// The source is embedded so that a binary from go test -c needs no other file.
//
//go:embed testdata/libcuda.c
var standInSource string

func buildStandIn(t testing.TB, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "libcuda-stand-in.so")
	gcc := exec.Command(testenv.Need(t, "gcc"), append(flags, "-shared", "-fPIC", "-o", path, "-x", "c", "-")...)
	gcc.Stdin = strings.NewReader(standInSource)
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("building the stand-in: %v\n%s", err, out)
	}
	return path
}

// needGPU skips, even in CI, where there is no real driver.
func needGPU(t testing.TB) {
	hook, err := cuda.Open(cuda.Config{})
	if err != nil {
		t.Skipf("needs a GPU: %v", err)
	}
	if err := hook.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// A gpu is a program's own use of the driver, beside the hook's. It panics if a call fails.
type gpu struct {
	standIn bool
	context uintptr
	stream  uintptr
	device  uintptr
	symbols map[string]*dl.Func
}

func openGPU(library string, device uintptr) *gpu {
	g := &gpu{standIn: library != realDriver, device: device, symbols: map[string]*dl.Func{}}
	names := `cuInit cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuMemAlloc_v2
		cuMemAllocManaged cuMemFree_v2 cuStreamCreate cuStreamDestroy_v2 cuMemcpyAsync cuStreamSynchronize`
	if g.standIn {
		names += " standInBreaches standInResources standInPageableKiB standInFreeUnchecked"
	}
	for name := range strings.FieldsSeq(names) {
		g.symbols[name] = new(dl.Func)
	}
	if err := dl.Load(library, g.symbols); err != nil {
		panic(err)
	}
	g.must("cuInit", 0)
	g.must("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&g.context)), device)
	g.inContext(func() { g.must("cuStreamCreate", uintptr(unsafe.Pointer(&g.stream)), 0) })
	return g
}

func (g *gpu) close() {
	g.inContext(func() { g.must("cuStreamDestroy_v2", g.stream) })
	g.must("cuDevicePrimaryCtxRelease_v2", g.device)
}

//go:uintptrescapes
func (g *gpu) call(name string, args ...uintptr) int32 { return g.symbols[name].Call(args...) }

//go:uintptrescapes
func (g *gpu) must(name string, args ...uintptr) {
	if code := g.call(name, args...); code != 0 {
		panic(fmt.Sprintf("%s returned %d in process %d", name, code, os.Getpid()))
	}
}

func (g *gpu) inContext(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	g.must("cuCtxPushCurrent_v2", g.context)
	f()
	g.must("cuCtxPopCurrent_v2", uintptr(unsafe.Pointer(new(uintptr))))
}

func (g *gpu) alloc(size int) (p cuda.Pointer) {
	g.inContext(func() { g.must("cuMemAlloc_v2", uintptr(unsafe.Pointer(&p)), uintptr(size)) })
	return p
}

func (g *gpu) allocManaged(size int) (p cuda.Pointer) {
	const attachGlobal = 1
	g.inContext(func() { g.must("cuMemAllocManaged", uintptr(unsafe.Pointer(&p)), uintptr(size), attachGlobal) })
	return p
}

func (g *gpu) free(p cuda.Pointer) { g.inContext(func() { g.must("cuMemFree_v2", uintptr(p)) }) }

//go:uintptrescapes
func (g *gpu) copy(dst, src uintptr, n int) {
	g.inContext(func() {
		g.must("cuMemcpyAsync", dst, src, uintptr(n), g.stream)
		g.must("cuStreamSynchronize", g.stream)
	})
}

func (g *gpu) write(p cuda.Pointer, data []byte) {
	if len(data) > 0 {
		g.copy(uintptr(p), uintptr(unsafe.Pointer(&data[0])), len(data))
	}
}

func (g *gpu) read(p cuda.Pointer, n int) []byte {
	data := make([]byte, n)
	if n > 0 {
		g.copy(uintptr(unsafe.Pointer(&data[0])), uintptr(p), n)
	}
	return data
}
