//go:build linux && (amd64 || arm64) && !nodlopen

package cuda_test

import (
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
	"github.com/vaderipc/vader/internal/testenv"
)

const (
	standInVariable = "TEST_STAND_IN" // the built library's path
	large           = 2<<20 + 4321    // three chunks of the pipeline
	apart           = conformance.Processes | conformance.Death | conformance.Stopping
)

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{
		everywhere.Role: everywhere.Serve, overIPC.Role: overIPC.Serve, onStandIn.Role: onStandIn.Serve,
		"benchmark": serveBenchmark,
	})
}

var (
	everywhere = conformance.Suite{
		Role:   "everywhere",
		Setups: slices.Concat(setups("stand-in"), setups("gpu")),
		Cases:  slices.Concat(messageCases, windowCases),
	}
	overIPC = conformance.Suite{
		Role:   "ipc",
		Setups: []conformance.Setup{setups("stand-in")[0], setups("gpu")[0]},
		Cases:  ipcCases,
	}
	onStandIn = conformance.Suite{Role: "stand-in", Setups: setups("stand-in")[:1], Cases: standInCases}
)

func TestTransfers(t *testing.T) {
	t.Setenv(standInVariable, buildStandIn(t))
	for _, suite := range []conformance.Suite{everywhere, overIPC, onStandIn} {
		t.Run(suite.Role, suite.Run)
	}
}

func setups(driver string) []conformance.Setup {
	all := []conformance.Setup{
		{Name: driver + ",shm", Offers: apart, Transport: "shm"},
		{Name: driver + ",tcp", Offers: apart, Transport: "tcp", Address: "tcp://127.0.0.1:0"},
		{Name: driver + ",one process", Transport: "shm"},
	}
	for i, setup := range all {
		if driver == "gpu" {
			all[i].Require = func(t *testing.T) { needGPU(t) }
		}
		all[i].Configure = func(e *conformance.End, cfg *vader.Config) {
			r := &rig{End: e, library: os.Getenv(standInVariable), direct: setup.Transport == "shm", alone: setup.Offers != 0}
			if driver == "gpu" {
				r.library = realDriver
			}
			cfg.Transports, cfg.Secret = setup.Transport, "a secret for the tests alone"
			r.open(cfg)
		}
	}
	return all
}

// A rig is one end of a case, with its hook and its GPU.
type rig struct {
	*conformance.End
	*gpu
	hook    *cuda.Hook
	conn    *cuda.Conn
	library string
	direct  bool // device to device should take one copy
	alone   bool // the other end is another process
}

var rigs sync.Map // by End

func (r *rig) open(cfg *vader.Config) {
	var err error
	r.hook, err = cuda.Open(cuda.Config{Library: r.library})
	r.Check(err)
	r.gpu = openGPU(r.library, 0)
	cfg.Hooks = append(cfg.Hooks, r.hook)
	rigs.Store(r.End, r)
}

// on makes one end of a case, which must keep the driver's contract and leave nothing in it.
func on(body func(*rig)) func(*conformance.End) {
	return func(e *conformance.End) {
		stored, _ := rigs.LoadAndDelete(e)
		r := stored.(*rig)
		var err error
		r.conn, err = r.hook.Conn(r.Peer)
		r.Check(err)
		r.Cleanup(func() {
			// A socket's Close reports what a dead peer never took.
			if err := r.hook.Close(r.Ctx); r.direct || !errors.Is(err, vader.ErrPeerLost) {
				r.Check(err)
			}
			r.close()
			if r.standIn {
				expect(r, "breaches of the contract", r.call("standInBreaches"), 0)
			}
			if r.standIn && r.alone {
				expect(r, "resources left in the driver", r.call("standInResources"), 0)
			}
		})
		body(r)
	}
}

func expect[T comparable](r *rig, what string, got, want T) {
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A block is memory for a test, which knows how to read itself.
type block struct {
	cuda.Memory
	pointer cuda.Pointer
	bytes   func() []byte
}

type kind func(r *rig, data []byte) block

// onDevice starts inside its allocation, which IPC must allow for.
func onDevice(r *rig, data []byte) block { return r.place(r.alloc(len(data)+512)+256, data) }

func managed(r *rig, data []byte) block { return r.place(r.allocManaged(len(data)+1), data) }

func onHost(_ *rig, data []byte) block {
	return block{Memory: cuda.Host(data), bytes: func() []byte { return data }}
}

func (r *rig) place(p cuda.Pointer, data []byte) block {
	r.write(p, data)
	return block{cuda.Device(p, len(data)), p, func() []byte { return r.read(p, len(data)) }}
}

func (r *rig) send(k kind, tag vader.Tag, size int) {
	r.Check(r.conn.Send(r.Ctx, tag, k(r, pattern.New(uint64(tag), size)).Memory))
}

// recv receives into a longer block, whose end must stay as it was.
func (r *rig) recv(k kind, ask, tag vader.Tag, size int) {
	dst := k(r, make([]byte, size+1))
	got, err := r.conn.Recv(r.Ctx, ask, dst.Memory)
	r.Check(err)
	expect(r, "status", got, vader.Status{Peer: r.Peer, Tag: tag, Len: size})
	data := dst.bytes()
	r.Check(pattern.Check(data[:size], uint64(tag)))
	expect(r, "the byte after the message", data[size], 0)
}

// share registers memory for the other end's attach.
func (r *rig) share(m cuda.Memory, access vader.Access) *cuda.Region {
	region, err := r.hook.Register(m, access)
	r.Check(err)
	key := region.Key()
	r.Tell(hex.EncodeToString(key[:]))
	return region
}

func (r *rig) attach() *cuda.Window {
	key, err := hex.DecodeString(r.Hear())
	r.Check(err)
	w, err := r.conn.Attach(r.Ctx, vader.Key(key))
	r.Check(err)
	return w
}

func (r *rig) get(w *cuda.Window, k kind, seed uint64) {
	dst := k(r, make([]byte, w.Len()))
	r.Check(w.Get(r.Ctx, 0, dst.Memory))
	r.Check(pattern.Check(dst.bytes(), seed))
}
