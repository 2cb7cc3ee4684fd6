//go:build linux && (amd64 || arm64) && !nodlopen

package cuda_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"strings"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
)

var windowCases = []conformance.Case{
	{
		Name: "put and get between every kind of memory, while the owner makes no call",
		A: on(func(r *rig) {
			everyPairing(func(owned, _ kind) {
				b := owned(r, pattern.New(1, large))
				region := r.share(b.Memory, vader.ReadWrite)
				r.Sync()
				r.Check(region.Close(r.Ctx)) // the race detector cannot see that Sync orders the put
				data := b.bytes()
				r.Check(errors.Join(pattern.Check(data[:7], 1), pattern.Check(data[7:], 2)))
			})
		}),
		B: on(func(r *rig) {
			everyPairing(func(_, local kind) {
				w := r.attach()
				r.get(w, local, 1)
				r.Check(w.Put(r.Ctx, 7, local(r, pattern.New(2, large-7)).Memory))
				r.Sync()
			})
		}),
	},
	{
		Name: "bounds, access and revocation",
		A: on(func(r *rig) {
			b := onDevice(r, pattern.New(1, 1000))
			first := r.share(b.Memory, vader.ReadOnly)
			r.share(b.Memory, vader.ReadOnly)
			r.Sync()
			r.Check(first.Close(r.Ctx))
			r.Sync()
		}),
		B: on(func(r *rig) {
			first, second := r.attach(), r.attach()
			locals := []block{onDevice(r, make([]byte, 10)), onHost(r, make([]byte, 10))}
			for _, local := range locals {
				r.Check(first.Get(r.Ctx, 990, local.Memory))
				r.Want(first.Put(r.Ctx, 0, local.Memory), vader.ErrAccess)
				for _, offset := range []int64{-1, 991, math.MaxInt64} {
					r.Want(first.Get(r.Ctx, offset, local.Memory), vader.ErrRange)
				}
			}
			_, err := r.conn.Attach(r.Ctx, vader.Key{1})
			r.Want(err, vader.ErrRevoked)
			r.Sync()
			r.Sync()
			r.get(second, onDevice, 1)
			for _, local := range locals {
				r.Want(first.Get(r.Ctx, 0, local.Memory), vader.ErrRevoked)
			}
		}),
	},
	{
		Name: "memory may be freed as soon as it is deregistered, with puts under way",
		A: on(func(r *rig) {
			for range 20 {
				p := r.alloc(1 << 16)
				r.share(cuda.Device(p, 1<<16), vader.ReadWrite)
				r.Sync()
				r.Check(r.hook.Deregister(r.Ctx, p+100))
				r.free(p)
			}
		}),
		B: on(func(r *rig) {
			src := onDevice(r, make([]byte, 1<<16))
			for range 20 {
				w := r.attach()
				r.Sync()
				var err error
				for err == nil {
					err = w.Put(r.Ctx, 0, src.Memory)
				}
				r.Want(err, vader.ErrRevoked)
			}
			expect(r, "handles open", r.conn.Stats().HandlesOpen, 0)
		}),
	},
	{
		Name: "bad pointers",
		A: on(func(r *rig) {
			good, freed := r.alloc(2<<20), r.alloc(2<<20)
			host := make([]byte, 100)
			bad := map[error][]cuda.Memory{
				cuda.ErrNotDevice: {cuda.Device(0, 1), cuda.Device(addressOf(host), len(host))},
				vader.ErrRange:    {cuda.Device(good, -1), cuda.Device(good+1, 2<<20), cuda.Device(good+1, math.MaxInt)},
			}
			if r.free(freed); r.alone { // otherwise another case may get the address
				bad[cuda.ErrNotDevice] = append(bad[cuda.ErrNotDevice], cuda.Device(freed, 1))
			}
			w := r.attach()
			for want, memories := range bad {
				for _, m := range memories {
					_, recvErr := r.conn.Recv(r.Ctx, 1, m)
					_, registerErr := r.hook.Register(m, vader.ReadOnly)
					for _, err := range []error{recvErr, registerErr, r.conn.Send(r.Ctx, 1, m), w.Put(r.Ctx, 0, m), w.Get(r.Ctx, 0, m)} {
						r.Want(err, want)
					}
				}
			}
			r.Want(r.hook.Deregister(r.Ctx, 0), cuda.ErrNotDevice)
			r.recv(onDevice, 1, 1, 10)
		}),
		B: on(func(r *rig) {
			r.send(onDevice, 1, 10)
			r.share(onDevice(r, make([]byte, 100)).Memory, vader.ReadWrite)
		}),
	},
	{
		Name: "the owner's death", Needs: conformance.Death,
		A: on(func(r *rig) {
			r.share(onDevice(r, pattern.New(1, 1000)).Memory, vader.ReadWrite)
			r.Sync()
			r.Die()
		}),
		B: on(func(r *rig) {
			w := r.attach()
			r.get(w, onDevice, 1)
			r.Sync()
			<-r.Peer.Done()
			r.Want(w.Get(r.Ctx, 0, onDevice(r, make([]byte, 10)).Memory), vader.ErrPeerLost)
			r.Until("the handle is closed", func() bool { return r.conn.Stats().HandlesOpen == 0 })
		}),
	},
	{
		Name: "closing the hook ends its calls and frees its memory",
		A: on(func(r *rig) {
			p := r.alloc(1000)
			r.share(r.place(p, pattern.New(1, 1000)).Memory, vader.ReadOnly)
			r.Go(func() {
				_, err := r.conn.Recv(r.Ctx, 1, cuda.Memory{})
				r.Want(err, net.ErrClosed)
			})
			r.Sync()
			r.Check(r.hook.Close(r.Ctx))
			r.free(p)
			_, err := r.hook.Conn(r.Peer)
			r.Want(err, net.ErrClosed)
		}),
		B: on(func(r *rig) {
			w := r.attach()
			r.get(w, onDevice, 1)
			r.Sync()
			<-r.Peer.Done()
			r.Want(w.Get(r.Ctx, 0, cuda.Host(make([]byte, 1))), io.EOF)
		}),
	},
}

var ipcCases = []conformance.Case{
	{
		Name: "a handle is opened once, and again for a new allocation",
		A: on(func(r *rig) {
			for seed := range uint64(2) {
				p := r.alloc(large)
				src := r.place(p, pattern.New(seed, large))
				for range 3 {
					r.Check(r.conn.Send(r.Ctx, vader.Tag(seed), src.Memory))
				}
				r.Check(r.hook.Deregister(r.Ctx, p))
				r.free(p)
			}
		}),
		B: on(func(r *rig) {
			for i := range vader.Tag(6) {
				r.recv(onDevice, i/3, i/3, large)
			}
			stats := r.conn.Stats()
			expect(r, "handles opened", stats.HandlesOpened, 2)
			expect(r, "bytes staged", stats.StagedBytes, 0)
		}),
	},
	{
		Name: "deregistration waits for a stopped importer", Needs: conformance.Stopping,
		A: on(func(r *rig) {
			p := r.alloc(1000)
			r.share(r.place(p, pattern.New(1, 1000)).Memory, vader.ReadOnly)
			r.Sync()
			r.WhileStopped(func() { r.Want(r.hook.Deregister(r.Brief(), p), context.DeadlineExceeded) })
			r.Check(r.hook.Deregister(r.Ctx, p))
			r.free(p)
		}),
		B: on(func(r *rig) { r.get(r.attach(), onDevice, 1); r.Sync() }),
	},
	{
		Name: "an importer's death counts as its acknowledgement", Needs: conformance.Death,
		A: on(func(r *rig) {
			b := onDevice(r, pattern.New(1, 1000))
			region := r.share(b.Memory, vader.ReadOnly)
			r.AwaitDeath()
			r.Check(region.Close(r.Ctx))
		}),
		B: on(func(r *rig) { r.get(r.attach(), onDevice, 1); r.Die() }),
	},
	{
		Name: "NoIPC keeps handles at home",
		A: on(func(r *rig) {
			r.reopen(cuda.Config{Library: r.library, NoIPC: true})
			r.send(onDevice, 1, large)
		}),
		B: on(func(r *rig) {
			r.reopen(cuda.Config{Library: r.library})
			r.recv(onDevice, 1, 1, large)
			expect(r, "stats", r.conn.Stats(), cuda.Stats{StagedBytes: large, WhyStaged: "Config.NoIPC is set at one end"})
		}),
	},
}

// reopen carries on with another hook, over another connection.
func (r *rig) reopen(cfg cuda.Config) {
	hook, err := cuda.Open(cfg)
	r.Check(err)
	r.Cleanup(func() { r.Check(hook.Close(r.Ctx)) })
	r.Peer = r.Connect()
	r.conn, err = hook.Conn(r.Peer)
	r.Check(err)
}

// standInCases need what only the stand-in can do, or show.
var standInCases = []conformance.Case{
	{
		Name: "memory freed without deregistration is not mistaken for its successor",
		A: on(func(r *rig) {
			for tag := range vader.Tag(2) {
				p := r.alloc(large)
				src := r.place(p, pattern.New(uint64(tag), large))
				r.Check(r.conn.Send(r.Ctx, tag, src.Memory))
				r.share(src.Memory, vader.ReadOnly)
				r.Sync()
				r.inContext(func() { r.must("standInFreeUnchecked", uintptr(p)) })
				r.Sync()
				r.Sync()
			}
		}),
		B: on(func(r *rig) {
			for tag := range vader.Tag(2) {
				r.recv(onDevice, tag, tag, large)
				w := r.attach()
				r.Sync()
				r.Sync()
				r.Want(w.Get(r.Ctx, 0, cuda.Host(make([]byte, 1))), vader.ErrRevoked)
				r.Sync()
			}
		}),
	},
	{
		Name: "a handle that will not open falls back to pinned memory",
		A:    on(func(r *rig) { r.send(onDevice, 1, large) }),
		B: on(func(r *rig) {
			second := openGPU(r.library, 1)
			defer second.close()
			p := second.alloc(large)
			_, err := r.conn.Recv(r.Ctx, 1, cuda.Device(p, large))
			r.Check(err)
			expect(r, "KiB copied from pageable memory", r.call("standInPageableKiB"), 0)
			r.Check(pattern.Check(second.read(p, large), 1))
			if why := r.conn.Stats().WhyStaged; !strings.Contains(why, "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED") {
				r.Fatalf("the reason is %q", why)
			}
		}),
	},
	{
		Name: "the handle cache is bounded",
		A: on(func(r *rig) {
			for i := range uint64(cuda.MaxImports + 2) {
				r.share(onDevice(r, pattern.New(i, 8)).Memory, vader.ReadOnly)
			}
		}),
		B: on(func(r *rig) {
			dst := onDevice(r, make([]byte, 8))
			reuse := func(*rig, []byte) block { return dst }
			first := r.attach()
			r.get(first, reuse, 0)
			for i := range uint64(cuda.MaxImports + 1) {
				r.get(r.attach(), reuse, i+1)
			}
			r.get(first, reuse, 0)
			stats := r.conn.Stats()
			expect(r, "handles open", stats.HandlesOpen, cuda.MaxImports)
			expect(r, "handles opened", stats.HandlesOpened, cuda.MaxImports+3)
		}),
	},
}
