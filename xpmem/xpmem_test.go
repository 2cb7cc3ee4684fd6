//go:build linux && (amd64 || arm64)

package xpmem_test

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/internal/xpmemdev"
	"github.com/vaderipc/vader/xpmem"
)

// driver is the stand-in, or nil if the tests run against the kernel module.
var driver *standIn

var suite = conformance.Suite{
	Role: "xpmem", Cases: conformance.OneSided(),
	Setups: []conformance.Setup{
		{Name: "one_process", Transport: "shm", Configure: useXPMEM},
		{
			Name: "processes", Transport: "shm", Configure: useXPMEM, Require: needModule,
			Offers: conformance.Processes | conformance.Death | conformance.Stopping | conformance.NoAllocation,
		},
	},
}

func useXPMEM(e *conformance.End, cfg *vader.Config) {
	cfg.SingleCopy = "xpmem,emulated" // a ReadOnly region is never attached
	e.Cleanup(func() {
		stats := e.Endpoint.Stats()
		if stats.Fallbacks["xpmem_refused"] > 0 || stats.ByMechanism["emulated"].Put.Count > 0 {
			e.Fatalf("XPMEM was not used: %v, %+v", stats.Fallbacks, stats.ByMechanism)
		}
	})
}

func needModule(t *testing.T) {
	if driver != nil {
		t.Skip("the stand-in cannot do this: it takes the xpmem kernel module")
	}
}

func TestMain(m *testing.M) {
	if _, err := xpmem.Version(); err != nil {
		driver = newStandIn()
		xpmemdev.Open = func() (xpmemdev.Ioctl, error) { return driver.ioctl, nil }
	}
	testenv.Main(m, map[string]func([]string) error{suite.Role: suite.Serve})
}

func TestConformance(t *testing.T) { suite.Run(t) }

func check(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func share(t *testing.T, mem []byte) (*xpmem.Segment, *xpmem.Attachment) {
	segment, err := xpmem.Export(mem)
	check(t, err, nil)
	attachment, err := xpmem.Attach(segment.Handle())
	check(t, err, nil)
	t.Cleanup(func() { check(t, errors.Join(attachment.Close(), segment.Close()), nil) })
	return segment, attachment
}

func TestArgumentsMatchTheDriversHeader(t *testing.T) {
	var (
		m xpmemdev.MakeArgs
		g xpmemdev.GetArgs
		a xpmemdev.AttachArgs
	)
	got := [...][5]uintptr{
		{unsafe.Offsetof(m.Size), unsafe.Offsetof(m.PermitType), unsafe.Offsetof(m.PermitValue), unsafe.Offsetof(m.Segment), unsafe.Sizeof(m)},
		{unsafe.Offsetof(g.Flags), unsafe.Offsetof(g.PermitType), unsafe.Offsetof(g.PermitValue), unsafe.Offsetof(g.Permit), unsafe.Sizeof(g)},
		{unsafe.Offsetof(a.Offset), unsafe.Offsetof(a.Size), unsafe.Offsetof(a.Address), unsafe.Offsetof(a.FD), unsafe.Sizeof(a)},
		{uintptr(xpmemdev.Make), uintptr(xpmemdev.Remove), uintptr(xpmemdev.Get), uintptr(xpmemdev.Attach), uintptr(xpmemdev.Detach)},
	}
	want := [...][5]uintptr{{8, 16, 24, 32, 40}, {8, 12, 16, 24, 32}, {8, 16, 24, 32, 40}, {0x7801, 0x7802, 0x7803, 0x7805, 0x7806}}
	if got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestAttachmentShowsExactlyWhatWasExported(t *testing.T) {
	page := os.Getpagesize()
	for _, span := range [][2]int{{0, 1}, {0, page}, {page - 1, 2}, {100, 3 * page}} {
		mem := pattern.New(1, 4*page)[span[0]:][:span[1]]
		_, attachment := share(t, mem)
		check(t, attachment.Use(func(seen []byte) {
			if !bytes.Equal(seen, mem) {
				t.Errorf("%d bytes at %d look different", span[1], span[0])
			}
			pattern.Fill(seen, 2)
		}), nil)
		check(t, pattern.Check(mem, 2), nil)
	}
}

func TestVanishedMemoryIsAnError(t *testing.T) {
	testenv.SkipIfEmulated(t, "the address of a SIGBUS")
	file, err := os.CreateTemp(t.TempDir(), "")
	check(t, err, nil)
	defer file.Close()
	check(t, file.Truncate(1<<16), nil)
	mem, err := unix.Mmap(int(file.Fd()), 0, 1<<16, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err, nil)
	t.Cleanup(func() { check(t, unix.Munmap(mem), nil) })
	_, attachment := share(t, mem)
	check(t, file.Truncate(0), nil) // a touch now raises SIGBUS
	check(t, attachment.Use(func(mem []byte) { pattern.Fill(mem, 1) }), xpmem.ErrFault)
}

func TestProtectedMemoryIsNotExported(t *testing.T) {
	page := os.Getpagesize()
	mem, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(t, err, nil)
	t.Cleanup(func() { check(t, unix.Munmap(mem), nil) })
	check(t, unix.Mprotect(mem[page:2*page], unix.PROT_READ), nil)
	for _, part := range [][]byte{mem, mem[:page+1], mem[2*page-1:]} {
		_, err := xpmem.Export(part)
		check(t, err, xpmem.ErrProtected)
	}
	share(t, mem[:page])
	share(t, mem[2*page:])
}

func TestWithdrawnMemoryIsAnError(t *testing.T) {
	needModule(t)
	segment, attachment := share(t, make([]byte, 1<<16))
	fill := func(mem []byte) { pattern.Fill(mem, 1) }
	check(t, attachment.Use(fill), nil)
	check(t, segment.Close(), nil)
	check(t, attachment.Use(fill), xpmem.ErrFault)
}

func TestBadHandlesAndClosing(t *testing.T) {
	held := func() int {
		if driver == nil {
			return 0
		}
		return len(driver.segments) + len(driver.permits) + driver.attachments
	}
	before := held()
	segment, attachment := share(t, make([]byte, 100))
	h := segment.Handle()
	_, err := xpmem.Attach(xpmem.Handle{ID: h.ID, Len: 1 << 20})
	check(t, err, syscall.EINVAL)
	if _, err := xpmem.Attach(xpmem.Handle{ID: h.ID, Offset: -1, Len: 1}); err == nil {
		t.Error("a negative offset was accepted")
	}
	check(t, errors.Join(attachment.Close(), segment.Close()), nil)
	check(t, attachment.Use(func([]byte) {}), os.ErrClosed)
	_, err = xpmem.Attach(h)
	check(t, err, syscall.ENOENT)
	if after := held(); after != before {
		t.Errorf("the driver holds %d objects, where it held %d", after, before)
	}
}
