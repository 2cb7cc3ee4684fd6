//go:build linux && amd64 && !nodlopen

package psm2

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/transport"
)

func init() { roles[manners.Role] = manners.Serve }

// manners runs the real library with the settings that would do most harm.
var manners = conformance.Suite{Role: "manners", Setups: []conformance.Setup{hostileSettings()}, Cases: []conformance.Case{
	{Name: "signals and affinity stay as they were", Unconnected: true, A: staysUntouched, B: staysUntouched},
	{
		Name: "a sender's death does not abort the receiver", Needs: conformance.Death,
		A: func(e *conformance.End) {
			e.WhileStopped(func() { e.Check(e.Peer.Send(e.Ctx, 1, pattern.New(1, 60_000))) })
			e.Die()
		},
		B: func(e *conformance.End) {
			e.AwaitDeath()
			buf := make([]byte, 60_000)
			_, err := e.Peer.Recv(e.Ctx, 1, buf)
			e.Check(errors.Join(err, pattern.Check(buf, 1)))
			_, err = e.Peer.Recv(e.Ctx, 1, buf)
			e.Want(err, vader.ErrPeerLost)
		},
	},
	{Name: "closing removes the library's file", A: removesFile, B: removesFile},
}}

func TestManners(t *testing.T) { manners.Run(t) }

func hostileSettings() conformance.Setup {
	setup := overLibrary
	setup.Configure = func(e *conformance.End, cfg *vader.Config) {
		byName(e, cfg)
		cfg.Secret, cfg.Plaintext = "a secret for the tests alone", false
	}
	setup.Command = func(_ conformance.Side, cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "HFI_BACKTRACE=1", "HFI_FORCE_CPUAFFINITY=1", "PSM2_MQ_RNDV_SHM_THRESH=100")
	}
	return setup
}

// signalActions are the kernel's struct sigaction for each standard signal.
func signalActions() (actions [32][4]uint64) {
	for number := range actions {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), 0, uintptr(unsafe.Pointer(&actions[number])), 8, 0, 0)
		actions[number][2] = 0 // libc substitutes its own restorer
	}
	return actions
}

func staysUntouched(e *conformance.End) {
	var before, after unix.CPUSet
	e.Check(unix.SchedGetaffinity(0, &before))
	actions := signalActions()
	e.Sync()
	e.Connect()
	e.Sync()
	if now := signalActions(); now != actions {
		e.Fatalf("signal actions changed from %x to %x", actions, now)
	}
	for _, task := range must(os.ReadDir("/proc/self/task")) {
		var tid int
		must(fmt.Sscan(task.Name(), &tid))
		if unix.SchedGetaffinity(tid, &after) == nil && after != before {
			e.Fatalf("thread %d has another affinity", tid)
		}
	}
}

func removesFile(e *conformance.End) {
	name := fmt.Sprintf("/dev/shm/psm2_shm.*%016x*", New(Config{}).library.endpoint.id)
	before := must(filepath.Glob(name))
	e.Sync()
	e.Check(e.Endpoint.Close())
	if after := must(filepath.Glob(name)); len(before) != 1 || len(after) != 0 {
		e.Fatalf("files before Close: %q, and after: %q", before, after)
	}
}

// dial returns the dialer's view of a connection within this process.
func dial(t *testing.T, dialer, listener vader.Config) (vader.PeerInfo, error) {
	a, b := must(vader.Open(dialer)), must(vader.Open(listener))
	defer a.Close()
	defer b.Close()
	peer, err := a.Dial(t.Context(), must(b.Listen("")).Addr())
	if err != nil {
		return vader.PeerInfo{}, err
	}
	return peer.Info(), nil
}

func TestSelection(t *testing.T) {
	needLibrary(t)
	logger, log := recordingLogger()
	with := func(transports string) vader.Config {
		return vader.Config{Hooks: []transport.Hook{hookOn(host{}, "")}, Transports: transports, Logger: logger}
	}
	if info, err := dial(t, with(""), with("")); info.Transport != "shm" || log.Len() != 0 {
		t.Errorf("unnamed and with no card: %+v, %v, and logged %q", info, err, log)
	}
	if info, err := dial(t, with("psm2"), with("psm2")); info.Transport != Name {
		t.Errorf("named: %+v, %v", info, err)
	}
	if info, err := dial(t, with("psm2,shm"), vader.Config{}); info.Transport != "shm" || info.Fallback == "" {
		t.Errorf("to a peer without the hook: %+v, %v", info, err)
	}
	if info, err := dial(t, with("psm2"), vader.Config{}); err == nil {
		t.Errorf("demanded of a peer without the hook: %+v", info)
	}
}

func linkPair(t *testing.T) (links [2]*link) {
	hook := hookOn(host{}, "")
	must(0, hook.Probe())
	t.Cleanup(func() { must(0, hook.Close()) })
	var attempts [2]transport.Attempt
	for i := range attempts {
		attempts[i] = must(hook.Prepare(t.Context(), transport.Route{SameHost: true}))
	}
	left, right := net.Pipe()
	for i, socket := range []net.Conn{left, right} {
		links[i] = must(attempts[i].Connect(t.Context(), attempts[1-i].Address())).(*link)
		links[i].Start(socket)
		t.Cleanup(func() {
			ended, cancel := context.WithCancel(context.Background())
			cancel()
			_ = links[i].Close(ended)
		})
	}
	return links
}

func TestMalformedPiecesEndTheLink(t *testing.T) {
	needLibrary(t)
	for name, bad := range map[string]struct{ length, offset, size uint32 }{
		"no header":          {0, 0, headerSize - 1},
		"too large a piece":  {pieceSize + 1, 0, headerSize + pieceSize + 1},
		"too large a frame":  {transport.MaxFrame + 1, 0, headerSize + pieceSize},
		"a late start":       {16, 8, headerSize + 8},
		"more than declared": {8, 0, headerSize + 9},
		"a short piece":      {100, 0, headerSize + 1},
	} {
		t.Run(name, func(t *testing.T) {
			links := linkPair(t)
			binary.LittleEndian.PutUint32(links[0].outbox[8:], bad.length)
			binary.LittleEndian.PutUint32(links[0].outbox[12:], bad.offset)
			must(0, links[0].sendOutbox(int(bad.size)))
			if piece := links[1].Peek(transport.Messages); piece != nil {
				t.Fatalf("got a piece of a frame of %d bytes", piece.Len)
			}
			if err := links[1].Wait(); !errors.Is(err, transport.ErrProtocol) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestWindowStopsAndResumesTheWriter(t *testing.T) {
	needLibrary(t)
	links := linkPair(t)
	written := 0
	for links[0].Write(1, uint64(written), nil, nil) == transport.Written {
		written++
	}
	if written != window {
		t.Fatalf("wrote %d empty frames, want %d", written, window)
	}
	links[0].Arm(transport.MessageRoom)
	for i := range uint64(written) {
		if piece := links[1].Peek(transport.Messages); piece == nil || piece.Word != i {
			t.Fatalf("frame %d: got %+v", i, piece)
		}
		links[1].Consume()
	}
	if err := links[0].Wait(); err != nil || links[0].Write(1, 0, nil, [][]byte{make([]byte, transport.MaxFrame)}) != transport.Written {
		t.Errorf("no room for the largest frame after all were consumed; Wait gave %v", err)
	}
}
