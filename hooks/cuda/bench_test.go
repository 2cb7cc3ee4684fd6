//go:build linux && (amd64 || arm64) && !nodlopen

package cuda_test

import (
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/transport"
)

const benchmarkSize = 64 << 20

// BenchmarkTransfer times 64 MiB between two processes, beside a local
// device-to-device copy. The stand-in's figures say nothing of a GPU.
func BenchmarkTransfer(b *testing.B) {
	b.Run("gpu", func(b *testing.B) { needGPU(b); benchmarkTransfers(b, realDriver) })
	b.Run("stand-in", func(b *testing.B) { benchmarkTransfers(b, buildStandIn(b)) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func benchmarkTransfers(b *testing.B, library string) {
	ctx := b.Context()
	hook := must(cuda.Open(cuda.Config{Library: library}))
	endpoint := must(vader.Open(vader.Config{Hooks: []transport.Hook{hook}}))
	listener := must(endpoint.Listen(""))
	child := testenv.Command("benchmark", library, listener.Addr())
	child.Stderr = os.Stderr
	if err := child.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		if err := errors.Join(hook.Close(ctx), endpoint.Close(), child.Wait()); err != nil {
			b.Error(err)
		}
	}()
	peer := must(listener.Accept(ctx))
	conn := must(hook.Conn(peer))
	var key vader.Key
	must(peer.Recv(ctx, 0, key[:]))
	w := must(conn.Attach(ctx, key))

	g := openGPU(library, 0)
	src, dst := g.alloc(benchmarkSize), g.alloc(benchmarkSize)
	device, host := cuda.Device(src, benchmarkSize), cuda.Host(make([]byte, benchmarkSize))
	local := func() { g.copy(uintptr(dst), uintptr(src), benchmarkSize) }
	b.Run("send", beside(local, func() error { return conn.Send(ctx, 1, device) }))
	b.Run("put", beside(local, func() error { return w.Put(ctx, 0, device) }))
	b.Run("get", beside(local, func() error { return w.Get(ctx, 0, device) }))
	b.Run("get to host", beside(local, func() error { return w.Get(ctx, 0, host) }))
}

// beside times a transfer, and then as many local copies.
func beside(local func(), transfer func() error) func(*testing.B) {
	return func(b *testing.B) {
		local()
		err := transfer() // opens the handle
		b.SetBytes(benchmarkSize)
		for b.Loop() {
			err = errors.Join(err, transfer())
		}
		if err != nil {
			b.Fatal(err)
		}
		start := time.Now()
		for range b.N {
			local()
		}
		b.ReportMetric(100*time.Since(start).Seconds()/b.Elapsed().Seconds(), "%-of-local")
	}
}

func serveBenchmark(args []string) error {
	ctx := context.Background()
	hook := must(cuda.Open(cuda.Config{Library: args[0]}))
	endpoint := must(vader.Open(vader.Config{Hooks: []transport.Hook{hook}}))
	peer := must(endpoint.Dial(ctx, args[1]))
	conn := must(hook.Conn(peer))
	memory := cuda.Device(openGPU(args[0], 0).alloc(benchmarkSize), benchmarkSize)
	key := must(hook.Register(memory, vader.ReadWrite)).Key()
	err := peer.Send(ctx, 0, key[:])
	for err == nil {
		_, err = conn.Recv(ctx, 1, memory)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return errors.Join(hook.Close(ctx), endpoint.Close())
}
