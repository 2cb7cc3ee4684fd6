//go:build linux && (amd64 || arm64) && !nodlopen

package cuda_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/pattern"
)

func everyPairing(f func(from, to kind)) {
	for _, from := range []kind{onDevice, onHost, managed} {
		for _, to := range []kind{onDevice, onHost} {
			f(from, to)
		}
	}
}

var sizes = []int{0, 1, cuda.PlainLimit, cuda.PlainLimit + 1, 1 << 20, large}

var messageCases = []conformance.Case{
	{
		Name: "every size between every kind of memory, in order",
		A: on(func(r *rig) {
			everyPairing(func(from, _ kind) {
				for i, size := range sizes {
					r.send(from, vader.Tag(i), size)
				}
			})
		}),
		B: on(func(r *rig) {
			everyPairing(func(_, to kind) {
				for i, size := range sizes {
					r.recv(to, vader.AnyTag, vader.Tag(i), size)
				}
			})
			var direct uint64
			if r.direct {
				direct = cuda.PlainLimit + 1 + 1<<20 + large
			}
			expect(r, "bytes moved directly", r.conn.Stats().DirectBytes, direct)
		}),
	},
	{
		Name: "a short buffer keeps the message",
		A:    on(func(r *rig) { r.send(onDevice, 1, 100); r.send(onDevice, 2, large) }),
		B: on(func(r *rig) {
			for i, size := range []int{100, large} {
				tag := vader.Tag(i + 1)
				got, err := r.conn.Recv(r.Ctx, tag, onDevice(r, make([]byte, size-1)).Memory)
				r.Want(err, io.ErrShortBuffer)
				expect(r, "length", got.Len, size)
			}
			r.recv(onDevice, vader.AnyTag, 1, 100)
			r.recv(onDevice, 2, 2, large)
		}),
	},
	{
		Name: "a cancelled send is never delivered",
		A: on(func(r *rig) {
			src := onDevice(r, make([]byte, large))
			r.Want(r.conn.Send(r.Brief(), 1, src.Memory), context.DeadlineExceeded)
			r.Check(r.hook.Deregister(r.Ctx, src.pointer))
			r.free(src.pointer - 256)
			r.send(onDevice, 1, 10)
			r.Check(r.Peer.Send(r.Ctx, 2, nil))
		}),
		B: on(func(r *rig) {
			_, err := r.Peer.Recv(r.Ctx, 2, nil)
			r.Check(err)
			r.recv(onDevice, 1, 1, 10)
		}),
	},
	{Name: "cancelling at any moment loses and doubles nothing", A: on(sendImpatiently), B: on(receiveImpatiently)},
	{Name: "many goroutines each way", A: on(exchangeConcurrently), B: on(exchangeConcurrently)},
	{
		Name: "ordinary messages mix in, even one that looks like an offer",
		A: on(func(r *rig) {
			r.Check(r.Peer.Send(r.Ctx, 1, pattern.New(1, large)))
			r.send(onDevice, 2, 100)
			r.Check(r.conn.Send(r.Ctx, 3, cuda.Host(cuda.EncodeOffer(1))))
		}),
		B: on(func(r *rig) {
			r.recv(onDevice, 1, 1, large)
			buf := make([]byte, 1000)
			got, err := r.Peer.Recv(r.Ctx, 2, buf)
			r.Check(errors.Join(err, pattern.Check(buf[:got.Len], 2)))
			got, err = r.conn.Recv(r.Ctx, 3, cuda.Host(buf))
			r.Check(err)
			expect(r, "message", string(buf[:got.Len]), string(cuda.EncodeOffer(1)))
		}),
	},
	{
		Name: "a peer without the hook",
		Tune: func(cfg *vader.Config) { cfg.Hooks = nil },
		A: on(func(r *rig) {
			r.send(onDevice, 1, large)
			r.recv(onDevice, 2, 2, large)
			_, err := r.conn.Attach(r.Ctx, vader.Key{})
			r.Want(err, cuda.ErrNoHook)
			expect(r, "reason", r.conn.Stats().WhyStaged, "the peer does not have the hook")
		}),
		B: on(func(r *rig) {
			buf := make([]byte, large)
			_, err := r.Peer.Recv(r.Ctx, 1, buf)
			r.Check(errors.Join(err, pattern.Check(buf, 1)))
			r.Check(r.Peer.Send(r.Ctx, 2, pattern.New(2, large)))
		}),
	},
	{
		Name: "a sender's death", Needs: conformance.Death,
		A: on(func(r *rig) {
			r.Go(func() { r.send(onDevice, 1, large) })
			r.Sync()
			r.Die()
		}),
		B: on(func(r *rig) {
			_, err := r.conn.Recv(r.Ctx, 1, cuda.Memory{})
			r.Want(err, io.ErrShortBuffer)
			r.Sync()
			r.AwaitDeath()
			dst := onDevice(r, make([]byte, large))
			_, err = r.conn.Recv(r.Ctx, 1, dst.Memory)
			r.Want(err, vader.ErrPeerLost)
			r.Want(r.conn.Send(r.Ctx, 1, dst.Memory), vader.ErrPeerLost)
		}),
	},
	{
		Name: "a malformed offer drops the peer",
		A:    on(func(r *rig) { r.Check(r.Peer.Send(r.Ctx, 1, cuda.EncodeOffer(-1))); <-r.Peer.Done() }),
		B: on(func(r *rig) {
			_, err := r.conn.Recv(r.Ctx, 1, cuda.Memory{})
			r.Want(err, vader.ErrProtocol)
		}),
	},
}

const impatientSize, impatientCount = cuda.PlainLimit + 1, 200

// impatiently repeats a call, under random deadlines that grow, until it succeeds.
func (r *rig) impatiently(call func(context.Context) error) {
	for limit := 20 * time.Microsecond; ; limit += limit / 2 {
		ctx, cancel := context.WithTimeout(r.Ctx, rand.N(limit))
		err := call(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || r.Ctx.Err() != nil {
			r.Check(err)
			return
		}
	}
}

func sendImpatiently(r *rig) {
	src := onDevice(r, make([]byte, impatientSize))
	for i := range impatientCount {
		r.write(src.pointer, pattern.New(uint64(i), impatientSize))
		r.impatiently(func(ctx context.Context) error { return r.conn.Send(ctx, 1, src.Memory) })
	}
}

func receiveImpatiently(r *rig) {
	dst := onDevice(r, make([]byte, impatientSize))
	for i := range impatientCount {
		r.impatiently(func(ctx context.Context) error {
			r.write(dst.pointer, make([]byte, impatientSize))
			_, err := r.conn.Recv(ctx, 1, dst.Memory)
			return err
		})
		r.Check(pattern.Check(dst.bytes(), uint64(i)))
	}
}

func exchangeConcurrently(r *rig) {
	r.Parallel(16, func(i int) {
		tag, k := vader.Tag(i/2), []kind{onDevice, onHost}[i/2%2]
		for range 4 {
			if i%2 == 0 {
				r.send(k, tag, 100_000)
			} else {
				r.recv(k, tag, tag, 100_000)
			}
		}
	})
}
