// Frames hands 8 MiB frames from one producer to three consumer processes
// without copying them. The frames lie in a read-only region that every
// consumer maps, and messages say only which frame is ready and which is done:
//
//	go run ./examples/frames -frames 100
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/vaderipc/vader"
)

const (
	frameSize = 8 << 20
	slots     = 3 // frames in the region, so that drawing overlaps with reading
	consumers = 3
)

const (
	keyTag vader.Tag = iota
	readyTag
	doneTag
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("frames", flag.ExitOnError)
	frames := flags.Int("frames", 60, "number of frames to produce")
	from := flags.String("from", "", "be a consumer of the producer at this address")
	_ = flags.Parse(args) // exits on error

	ep, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	defer ep.Close()
	if *from != "" {
		return consume(context.Background(), ep, *from)
	}
	listener, err := ep.Listen("")
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(context.Background())
	for range consumers {
		child := exec.CommandContext(ctx, os.Args[0], "-from", listener.Addr())
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		tasks.Go(child.Run)
	}
	tasks.Go(func() error { return produce(ctx, ep, listener, *frames) })
	return tasks.Wait()
}

func slotOffset(frame int) int { return frame % slots * frameSize }

func produce(ctx context.Context, ep *vader.Endpoint, listener *vader.Listener, frames int) error {
	region, err := ep.Alloc(slots*frameSize, vader.ReadOnly)
	if err != nil {
		return err
	}
	defer region.Close()
	key := region.Key()
	var peers [consumers]*vader.Peer
	for i := range peers {
		if peers[i], err = listener.Accept(ctx); err != nil {
			return err
		}
		defer peers[i].Close()
		if err := peers[i].Send(ctx, keyTag, key[:]); err != nil {
			return err
		}
	}

	for n := range frames + slots {
		if n >= slots { // the slot is free once everyone is done with its last frame
			for _, peer := range peers {
				if _, err := peer.Recv(ctx, doneTag, nil); err != nil {
					return err
				}
			}
		}
		if n >= frames {
			continue
		}
		draw(region.Bytes()[slotOffset(n):][:frameSize], byte(n))
		for _, peer := range peers {
			if err := peer.Send(ctx, readyTag, binary.LittleEndian.AppendUint32(nil, uint32(n))); err != nil {
				return err
			}
		}
	}
	return nil
}

func draw(frame []byte, shade byte) {
	frame[0] = shade
	for done := 1; done < len(frame); done *= 2 {
		copy(frame[done:], frame[:done])
	}
}

func consume(ctx context.Context, ep *vader.Endpoint, addr string) error {
	producer, err := ep.Dial(ctx, addr)
	if err != nil {
		return err
	}
	var key vader.Key
	if _, err := producer.Recv(ctx, keyTag, key[:]); err != nil {
		return err
	}
	window, err := producer.Attach(ctx, key)
	if err != nil {
		return err
	}
	defer window.Close()

	var ready [4]byte
	for intact := 0; ; {
		if _, err := producer.Recv(ctx, readyTag, ready[:]); errors.Is(err, io.EOF) {
			fmt.Printf("consumer: %d frames intact\n", intact)
			return nil
		} else if err != nil {
			return err
		}
		n := int(binary.LittleEndian.Uint32(ready[:]))
		frame, err := view(ctx, window, slotOffset(n))
		if err != nil {
			return err
		}
		if bytes.Count(frame, []byte{byte(n)}) == frameSize {
			intact++
		}
		if err := producer.Send(ctx, doneTag, nil); err != nil {
			return err
		}
	}
}

// view returns a frame in place or, where the region is not mapped, a copy.
func view(ctx context.Context, window *vader.Window, offset int) ([]byte, error) {
	if mem := window.Bytes(); mem != nil {
		return mem[offset:][:frameSize], nil
	}
	frame := make([]byte, frameSize)
	return frame, window.Get(ctx, int64(offset), frame)
}
