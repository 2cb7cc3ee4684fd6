package conformance

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/vaderipc/vader"
)

func orderCases() []Case {
	return []Case{
		both("OrderHoldsAcrossSizesAndCalls", nil, everySizeAndCall),
		both("TinyPoolCarriesFarMoreThanItsSize", tinyPool, exchangeLarge),
		{Name: "TagsAreReceivedInAnyOrder", A: receiveTagsBackwards, B: sendOnEachTag},
		{Name: "AnyTagPassesOverLibraryTags", A: receivePastLibraryTag, B: sendLibraryTagFirst},
		{Name: "SmallSendDoesNotOvertakeLarge", A: receiveLargeThenSmall, B: sendSmallBehindLarge},
		{Name: "StalePayloadNeverPassesForAHeader", Tune: tinyRing, A: receiveLookalikes, B: sendLookalikes},
		{Name: "PollingReceiverSeesNoHalfWrittenMessage", A: receiveAndAnswer, B: sendByteByByte},
	}
}

func tinyRing(cfg *vader.Config) { cfg.FboxSize = 4 << 10 }

func tinyPool(cfg *vader.Config) {
	cfg.FboxSize, cfg.EagerLimit, cfg.FragSize, cfg.PipelineDepth = 4<<10, 1<<10, 1<<10, 2
	cfg.SingleCopy = "emulated"
}

// boundarySizes returns each power of two up to limit with its neighbours, shuffled.
func boundarySizes(limit int) []int {
	var sizes []int
	for size := 1; size <= limit; size *= 2 {
		sizes = append(sizes, size-1, size, size+1, max(size-16, 0), max(size-17, 0))
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(sizes), func(i, j int) { sizes[i], sizes[j] = sizes[j], sizes[i] })
	return sizes
}

// everySizeAndCall runs in both directions at once.
func everySizeAndCall(e *End) {
	var messages []message
	for _, size := range boundarySizes(256 << 10) {
		for range sendCalls {
			messages = append(messages, message{vader.Tag(len(messages) % 3), len(messages), size})
		}
	}
	e.Go(func() {
		for i, m := range messages {
			sendCalls[i%len(sendCalls)](e, m)
		}
	})
	for i, m := range messages {
		receiveCalls[i%len(receiveCalls)](e, vader.AnyTag, m)
	}
	e.Until("every fragment is back in its pool", func() bool { return e.Endpoint.Stats().Fragments == 0 })
}

func exchangeLarge(e *End) {
	e.Parallel(6, func(i int) {
		m := message{vader.Tag(i / 2), i / 2, large + i/2}
		if i%2 == 0 {
			e.send(m)
		} else {
			e.expect(m.tag, m)
		}
	})
}

const tagCount, perTag = 6, 4

func tagged(tag, i int) message {
	return message{vader.Tag(tag) << 33, tag*perTag + i, []int{small, 0, medium, large}[(tag+i)%4]}
}

func sendOnEachTag(e *End) {
	e.Parallel(tagCount, func(tag int) {
		for i := range perTag {
			sendCalls[(tag+i/2)%len(sendCalls)](e, tagged(tag, i))
		}
	})
}

func receiveTagsBackwards(e *End) {
	for tag := tagCount - 1; tag >= 0; tag-- {
		for i := range perTag {
			m := tagged(tag, i)
			receiveCalls[(tag+i)%len(receiveCalls)](e, m.tag, m)
		}
	}
}

func sendLibraryTagFirst(e *End) {
	if e.Peer.Send(e.Ctx, vader.AnyTag, nil) == nil {
		e.Fatalf("AnyTag was sent")
	}
	e.Go(func() { e.send(message{-2, 1, small}) })
	e.Sync()
	e.send(message{0, 2, small})
}

func receivePastLibraryTag(e *End) {
	e.probe(-2)
	e.Sync()
	e.expect(vader.AnyTag, message{0, 2, small})
	_, err := e.Peer.TryRecv(vader.AnyTag, make([]byte, small))
	e.Want(err, vader.ErrWouldBlock)
	e.expect(-2, message{-2, 1, small})
}

func sendSmallBehindLarge(e *End) {
	e.Go(func() { e.send(message{1, 1, large}) })
	e.Sync()
	e.send(message{2, 2, small})
}

func receiveLargeThenSmall(e *End) {
	e.probe(1)
	e.Sync()
	e.probe(2)
	e.expect(vader.AnyTag, message{1, 1, large})
	e.expect(vader.AnyTag, message{2, 2, small})
}

// lookalikes yields payloads made of the words that headers are made of: small
// lengths and kinds with flag bits, in every position.
func lookalikes(yield func(int, []byte) bool) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 5000 {
		var word [8]byte
		binary.LittleEndian.PutUint32(word[:], uint32(random.IntN(64))|uint32(random.IntN(4))<<30)
		binary.LittleEndian.PutUint32(word[4:], uint32(random.IntN(8))<<(8*random.IntN(4)))
		size := random.IntN(1 << random.IntN(11))
		if !yield(i, bytes.Repeat(word[:], size/8+1)[:size]) {
			return
		}
	}
}

func sendLookalikes(e *End) {
	for i, payload := range lookalikes {
		e.Check(e.Peer.Send(e.Ctx, vader.Tag(i), payload))
	}
}

func receiveLookalikes(e *End) {
	buf := make([]byte, 1<<10)
	for i, payload := range lookalikes {
		status, err := e.Peer.Recv(e.Ctx, vader.AnyTag, buf)
		e.Check(err)
		if status.Tag != vader.Tag(i) || !bytes.Equal(buf[:status.Len], payload) {
			e.Fatalf("message %d of %d bytes arrived as %+v", i, len(payload), status)
		}
	}
}

const slowSends = 200

func slowlySent(i int) message { return message{1, i, []int{1000, 1000, 5000}[i%3]} }

// sendByteByByte takes microseconds over each payload, while its receiver polls.
func sendByteByByte(e *End) {
	for i := range slowSends {
		e.Check(e.Peer.SendVec(e.Ctx, 1, slices.Collect(slices.Chunk(slowlySent(i).bytes(), 1))...))
		e.expect(2, message{2, 0, 0})
	}
}

func receiveAndAnswer(e *End) {
	for i := range slowSends {
		e.expect(1, slowlySent(i))
		e.send(message{2, 0, 0})
	}
}
