package single_copy_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
)

type end = conformance.End

const bulk = 3<<20 + 5

// check returns a test of one case in one setup, and gives it a role.
func check(setup conformance.Setup, c conformance.Case) func(*testing.T) {
	s := conformance.Suite{Role: setup.Name + "/" + c.Name, Setups: []conformance.Setup{setup}, Cases: []conformance.Case{c}}
	roles[s.Role] = s.Serve
	return s.Run
}

// withCMA returns a setup in which CMA works at first, and XPMEM cannot hide it.
func withCMA(name string) conformance.Setup {
	setup := selecting(name, "^xpmem")
	setup.Require = needCMA
	return setup
}

// forbid makes a system call fail in every thread of this process, for good.
func forbid(e *end, call uint32, errno syscall.Errno) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	e.Check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		e.Fatalf("seccomp: %v", errno)
	}
}

func wantMechanism(e *end, peer *vader.Peer, mechanism, reason string) {
	if info := peer.Info(); info.SingleCopy != mechanism || !strings.Contains(info.SingleCopyReason, reason) {
		e.Fatalf("want %s because of %q, got %+v", mechanism, reason, info)
	}
}

// exchange has the two ends put, get and send in bulk, both ways.
func exchange(e *end, w *vader.Window, seed uint64) {
	e.RoundTrip(w, 0, bulk, seed)
	sent := e.Go(func() { e.Check(e.Peer.Send(e.Ctx, 1, pattern.New(seed, bulk))) })
	buf := make([]byte, bulk)
	_, err := e.Peer.Recv(e.Ctx, 1, buf)
	e.Check(err)
	e.Check(pattern.Check(buf, seed))
	sent()
}

func shareHeap(e *end) *vader.Window {
	e.Share(bulk, false, vader.ReadWrite)
	return e.Attach()
}

// logged is what an end's endpoint has logged.
var logged bytes.Buffer

func keepLog(cfg *vader.Config) { cfg.Logger = slog.New(slog.NewTextHandler(&logged, nil)) }

// refusal is a case in which a call is forbidden to B alone, in mid-run.
func refusal(name string, call uint32, errno syscall.Errno) func(*testing.T) {
	return check(withCMA("seccomp"), conformance.Case{
		Name: name, Tune: keepLog,
		A: func(e *end) {
			w := shareHeap(e)
			exchange(e, w, 1)
			exchange(e, w, 2)
			wantMechanism(e, e.Peer, "cma", "")
		},
		B: func(e *end) {
			w := shareHeap(e)
			exchange(e, w, 1)
			wantMechanism(e, e.Peer, "cma", "")
			forbid(e, call, errno)
			exchange(e, w, 2)
			wantMechanism(e, e.Peer, "emulated", "seccomp")
			var fallbacks uint64
			for _, n := range e.Endpoint.Stats().Fallbacks {
				fallbacks += n
			}
			if fallbacks != 1 || strings.Count(logged.String(), "\n") != 1 {
				e.Fatalf("want one fall-back and one warning, got %d and %q", fallbacks, &logged)
			}
		},
	})
}

var (
	refusedAtConnect = check(func() conformance.Setup {
		setup := withCMA("seccomp_from_the_start")
		setup.Configure = func(e *end, cfg *vader.Config) {
			cfg.SingleCopy = "^xpmem"
			forbid(e, unix.SYS_PROCESS_VM_READV, unix.EPERM)
		}
		return setup
	}(), emulatesBecause("seccomp"))
	readRefusedInMidRun  = refusal("read", unix.SYS_PROCESS_VM_READV, unix.EPERM)
	writeRefusedInMidRun = refusal("write", unix.SYS_PROCESS_VM_WRITEV, unix.ENOSYS)
)

func TestCMARefusedAtConnect(t *testing.T) { refusedAtConnect(t) }

func TestCMARefusedInMidRun(t *testing.T) {
	readRefusedInMidRun(t)
	writeRefusedInMidRun(t)
}

// emulatesBecause is a case in which CMA works in neither direction, and mapping in both.
func emulatesBecause(reason string) conformance.Case {
	run := func(e *end) {
		exchange(e, shareHeap(e), 1)
		wantMechanism(e, e.Peer, "emulated", reason)
		e.Share(bulk, true, vader.ReadWrite)
		w := e.Attach()
		if e.RoundTrip(w, 0, bulk, 2); w.Bytes() == nil || !e.Peer.Info().Mapped {
			e.Fatalf("an allocated region is not mapped: %+v", e.Peer.Info())
		}
	}
	return conformance.Case{Name: "Emulates", Tune: keepLog, A: run, B: run}
}

// ownNamespaces puts a process in a PID namespace of its own, as the same user.
// Its id there is 0, because nobody's own is the one that stands for strangers.
func ownNamespaces(_ conformance.Side, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}

var acrossNamespaces = check(func() conformance.Setup {
	setup := withCMA("namespaces")
	setup.Command = ownNamespaces
	return setup
}(), emulatesBecause("PID namespace"))

func TestCMARefusedAcrossPIDNamespaces(t *testing.T) {
	trial := exec.Command(testenv.Need(t, "true"))
	ownNamespaces(conformance.A, trial)
	testenv.NeedThat(t, trial.Run() == nil, "user namespaces")
	acrossNamespaces(t)
}

var underYama = check(selecting("yama", "^xpmem"), emulatesBecause("ptrace_scope"))

func TestCMARefusedByYama(t *testing.T) {
	if yamaScope() == "0" || os.Getuid() == 0 || testenv.Emulated() {
		t.Skip("applies only where Yama restricts this user")
	}
	underYama(t)
}

var demandedAndRefused = check(func() conformance.Setup {
	setup := selecting("cma_only", "cma")
	setup.Require = needCMA
	return setup
}(), conformance.Case{
	Name: "Fails", Tune: keepLog,
	A: func(e *end) {
		region := e.Share(bulk, false, vader.ReadWrite)
		e.TellKey(region.Key())
		_, err := e.Peer.Recv(e.Ctx, 1, nil)
		if e.Check(err); !bytes.Equal(region.Bytes(), make([]byte, bulk)) {
			e.Fatalf("a put that failed changed the region")
		}
	},
	B: func(e *end) {
		w := e.Attach()
		forbid(e, unix.SYS_PROCESS_VM_WRITEV, unix.EPERM)
		putErr := w.Put(e.Ctx, 0, pattern.New(1, bulk))
		_, attachErr := e.Peer.Attach(e.Ctx, e.HearKey())
		for _, err := range []error{putErr, attachErr} {
			if e.Want(err, errors.ErrUnsupported); !strings.Contains(err.Error(), "seccomp") {
				e.Fatalf("%q does not give the reason", err)
			}
		}
		wantMechanism(e, e.Peer, "none", "seccomp")
		e.Check(e.Peer.Send(e.Ctx, 1, nil))
	},
})

func TestDemandedMechanismIsNotReplaced(t *testing.T) { demandedAndRefused(t) }

var withoutDescriptors = check(selecting("no_descriptors", "mapped,emulated"), conformance.Case{
	Name: "Emulates", Tune: keepLog,
	A: func(e *end) {
		key := e.Share(bulk, true, vader.ReadWrite).Key()
		for range 3 {
			e.TellKey(key)
		}
	},
	B: func(e *end) {
		var limit unix.Rlimit
		e.Check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
		// First the grant table's descriptor is dropped, then the region's.
		for i, files := range []uint64{0, limit.Cur, 0, limit.Cur} {
			e.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: limit.Max}))
			w := e.Attach()
			if e.RoundTrip(w, 0, bulk, uint64(i)); (w.Bytes() != nil) != (files > 0) {
				e.Fatalf("with a limit of %d files, the window maps %d bytes", files, len(w.Bytes()))
			}
		}
		if !strings.Contains(logged.String(), "open files") {
			e.Fatalf("the log does not give the reason: %q", &logged)
		}
	},
})

func TestMappingFallsBackAtTheDescriptorLimit(t *testing.T) { withoutDescriptors(t) }

var withoutFences = check(selecting("no_membarrier", "mapped"), conformance.Case{
	Name: "Revokes",
	A: func(e *end) {
		region := e.Share(bulk, true, vader.ReadWrite)
		e.Sync()
		forbid(e, unix.SYS_MEMBARRIER, unix.EPERM)
		e.Check(region.Close())
		e.Sync()
	},
	B: func(e *end) {
		w := e.Attach()
		e.RoundTrip(w, 0, 8, 1)
		e.Sync()
		e.Sync()
		e.Want(w.Put(e.Ctx, 0, make([]byte, 8)), vader.ErrRevoked)
	},
})

func TestRegionClosesThoughMembarrierIsRefused(t *testing.T) {
	testenv.SkipIfEmulated(t, "seccomp")
	withoutFences(t)
}
