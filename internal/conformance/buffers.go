package conformance

import (
	"runtime"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

func bufferCases() []Case {
	return []Case{
		{Name: "BuffersOutliveTheEndpoint", A: holdAcrossClose, B: sendEachProtocol},
		{Name: "BuffersOutliveTheirSender", Needs: Death, A: holdAcrossDeath, B: sendEachProtocolAndDie},
		{Name: "HeldBuffersNeverStallAReceive", Tune: tightLoans, A: holdEverything, B: sendPastEveryPool},
		{Name: "ReleasedLoansComeBack", Tune: tightLoans, A: releaseEach, B: lendOverAndOver},
		{Name: "StaleBufferIsHarmless", A: releaseStale, B: sendStale},
		{Name: "ReceivedBufferCanBeSentOn", A: returnBuffers, B: sendAndGetBack},
	}
}

func tightLoans(cfg *vader.Config) {
	cfg.LoanLimit, cfg.MaxUnreceived, cfg.PipelineDepth = 1<<20, 2*eagerLimit, 2
}

// holdEachProtocol receives what sendEachProtocol sends, and takes a loan. The
// function it returns checks and releases them.
func holdEachProtocol(e *End) (check func()) {
	var held []vader.Buffer
	var messages []message
	for _, m := range eachProtocol() {
		held = append(held, e.loan(m), e.expectBuffer(m.tag, m), e.expectBuffer(m.tag, m))
		messages = append(messages, m, m, m)
	}
	return func() {
		runtime.GC()
		for i, m := range messages {
			e.Check(pattern.Check(held[i].Bytes()[:m.size], uint64(m.seed)))
			held[i].Release()
		}
	}
}

func holdAcrossClose(e *End) {
	check := holdEachProtocol(e)
	e.Check(e.Endpoint.Close())
	check()
}

func sendEachProtocolAndDie(e *End) {
	sendEachProtocol(e)
	e.Sync()
	e.Die()
}

func holdAcrossDeath(e *End) {
	check := holdEachProtocol(e)
	e.Sync()
	<-e.Peer.Done()
	_ = e.Peer.Close() // may report the death
	check()
}

const pastEveryPool = 100

func heldMessage(i int) message { return message{1, i, []int{eagerLimit, medium, large, small}[i/2%4]} }

func sendPastEveryPool(e *End) {
	for i := range pastEveryPool {
		sendCalls[i%2](e, heldMessage(i))
	}
}

func holdEverything(e *End) {
	held := make([]vader.Buffer, pastEveryPool)
	for i := range held {
		held[i] = e.expectBuffer(1, heldMessage(i))
	}
	for i, b := range held {
		e.Check(pattern.Check(b.Bytes(), uint64(i)))
		b.Release()
	}
}

func lendOverAndOver(e *End) {
	for i := range pastEveryPool {
		e.loan(heldMessage(i)).Release()
		e.sendBuffer(heldMessage(i))
	}
}

func releaseEach(e *End) {
	for i := range pastEveryPool {
		receiveCalls[i%2](e, 1, heldMessage(i))
	}
}

// sendStale uses a buffer again after its memory has gone to another.
func sendStale(e *End) {
	vader.Buffer{}.Release()
	for i := range 2 * len(eachProtocol()) {
		m := eachProtocol()[i/2]
		stale := e.loan(m)
		stale.Release()
		fresh := e.loan(m)
		stale.Release()
		if e.Peer.SendBuffer(e.Ctx, m.tag, stale, m.size) == nil {
			e.Fatalf("a released buffer was sent")
		}
		next := e.loan(message{0, 99, m.size})
		if e.Peer.SendBuffer(e.Ctx, m.tag, next, len(next.Bytes())+1) == nil {
			e.Fatalf("more was sent than the buffer holds")
		}
		e.Check(e.Peer.SendBuffer(e.Ctx, m.tag, fresh, m.size))
		fresh.Release()
		e.loan(message{0, 99, m.size}).Release()
	}
}

func releaseStale(e *End) {
	for _, m := range eachProtocol() {
		stale := e.expectBuffer(m.tag, m)
		stale.Release()
		fresh := e.expectBuffer(m.tag, m)
		stale.Release()
		e.loan(message{0, 99, m.size}).Release()
		e.verify(vader.Status{Peer: e.Peer, Tag: m.tag, Len: m.size}, fresh.Bytes(), m)
		fresh.Release()
	}
}

func sendAndGetBack(e *End) {
	for _, m := range eachProtocol() {
		for _, send := range sendCalls[:2] {
			send(e, m)
			e.expect(m.tag, m)
		}
	}
}

func returnBuffers(e *End) {
	for _, m := range eachProtocol() {
		for range 2 {
			e.Check(e.Peer.SendBuffer(e.Ctx, m.tag, e.expectBuffer(m.tag, m), m.size))
		}
	}
}
