package conformance

import (
	"io"
	"net"

	"github.com/vaderipc/vader"
)

func endingCases() []Case {
	const killed = Death | OutlivesSender
	closePeer := func(e *End) { e.Check(e.Peer.Close()) }
	closeEndpoint := func(e *End) { e.Check(e.Endpoint.Close()) }
	return []Case{
		{Name: "PeerCloseFollowsTheLastMessage", A: drainUntil(io.EOF), B: sendThen(closePeer)},
		{Name: "EndpointCloseFollowsTheLastMessage", A: drainUntil(io.EOF), B: sendThen(closeEndpoint)},
		{Name: "DeathFollowsTheLastMessage", Needs: killed, A: drainUntil(vader.ErrPeerLost), B: sendThen((*End).Die)},
		{Name: "CloseEndsWaitingCalls", A: waitInEveryCall(io.EOF), B: onceProbed(closePeer)},
		{Name: "DeathEndsWaitingCalls", Needs: Death, A: waitInEveryCall(vader.ErrPeerLost), B: onceProbed((*End).Die)},
		{Name: "UnfinishedSendDiesWithItsSender", Needs: Death, A: receiveFromTheDead, B: dieWhileSending},
		{Name: "LargeSendSurvivesItsSender", Needs: killed, A: receiveLargeThenLoss, B: sendLargeAndDie},
		{Name: "ClosedPeerRefusesCalls", A: callAfterClose, B: func(e *End) { <-e.Peer.Done() }},
		{Name: "ClientIsHeardAfterItLeft", Unconnected: true, A: acceptLate(io.EOF), B: dialThen(closeEndpoint)},
		{Name: "ClientIsHeardAfterItDied", Unconnected: true, Needs: killed, A: acceptLate(vader.ErrPeerLost), B: dialThen((*End).Die)},
		{Name: "AnyPeerReportsEachEndingOnce", A: hearEndings, B: greetAndCloseEach},
		{Name: "AnyPeerIsFair", A: receiveFairly, B: floodOneGreetOther},
	}
}

// lastWord is the one message that is sure not to wait for its receive.
var lastWord = message{1, 1, eagerLimit}

// sendThen sends what goes without waiting, says how many that was, and ends.
func sendThen(end func(*End)) func(*End) {
	return func(e *End) {
		e.send(lastWord)
		sent := 0
		for ; sent < 40; sent++ {
			if err := e.Peer.TrySend(2, message{2, sent, small}.bytes()); err != nil {
				e.Want(err, vader.ErrWouldBlock)
				break
			}
		}
		e.tellNumber(sent)
		end(e)
	}
}

func drainUntil(ending error) func(*End) {
	return func(e *End) {
		sent := e.hearNumber()
		<-e.Peer.Done()
		e.Want(e.Peer.Send(e.Ctx, 1, nil), ending)
		e.Want(e.Peer.TrySend(1, nil), ending)
		for i := range sent {
			receiveCalls[i%len(receiveCalls)](e, 2, message{2, i, small})
		}
		e.expect(vader.AnyTag, lastWord)
		_, err := e.Peer.Recv(e.Ctx, vader.AnyTag, nil)
		e.Want(err, ending)
		_, err = e.Peer.TryRecv(vader.AnyTag, nil)
		e.Want(err, ending)
	}
}

func onceProbed(end func(*End)) func(*End) {
	return func(e *End) {
		e.probe(1)
		end(e)
	}
}

func waitInEveryCall(ending error) func(*End) {
	return func(e *End) {
		e.Go(func() {
			_, err := e.Peer.Recv(e.Ctx, 2, nil)
			e.Want(err, ending)
		})
		e.Go(func() {
			_, _, err := e.Peer.RecvBuffer(e.Ctx, vader.AnyTag)
			e.Want(err, ending)
		})
		e.Want(e.Peer.Send(e.Ctx, 1, make([]byte, large)), ending)
		<-e.Peer.Done()
	}
}

func dieWhileSending(e *End) {
	e.Go(func() { _ = e.Peer.Send(e.Ctx, 1, make([]byte, large)) })
	e.Sync()
	e.Die()
}

func receiveFromTheDead(e *End) {
	e.probe(1)
	e.Sync()
	e.AwaitDeath()
	_, err := e.Peer.Recv(e.Ctx, 1, make([]byte, large))
	e.Want(err, vader.ErrPeerLost)
}

func sendLargeAndDie(e *End) {
	e.send(message{1, 1, large})
	e.sendBuffer(message{1, 2, large})
	e.Die()
}

func receiveLargeThenLoss(e *End) {
	e.expect(1, message{1, 1, large})
	e.expect(1, message{1, 2, large})
	_, err := e.Peer.Recv(e.Ctx, 1, nil)
	e.Want(err, vader.ErrPeerLost)
}

func callAfterClose(e *End) {
	loan := e.loan(message{1, 1, small})
	e.Check(e.Peer.Close())
	e.Want(e.Peer.Send(e.Ctx, 1, nil), net.ErrClosed)
	e.Want(e.Peer.TrySend(1, nil), net.ErrClosed)
	e.Want(e.Peer.SendBuffer(e.Ctx, 1, loan, small), net.ErrClosed)
	_, err := e.Peer.Loan(e.Ctx, small)
	e.Want(err, net.ErrClosed)
	_ = e.Peer.Close() // a second Close must only be harmless
	e.Check(e.Endpoint.Close())
	for _, err := range e.receiveErrors(e.Ctx, 1) {
		e.Want(err, net.ErrClosed)
	}
}

func dialThen(end func(*End)) func(*End) {
	return func(e *End) {
		e.Peer = e.dialOrAccept()
		e.send(lastWord)
		end(e)
		e.Sync()
	}
}

func acceptLate(ending error) func(*End) {
	return func(e *End) {
		if ending == io.EOF {
			e.Sync()
		} else {
			e.AwaitDeath()
		}
		e.Peer = e.dialOrAccept()
		buf := make([]byte, lastWord.size)
		status, err := e.Endpoint.Recv(e.Ctx, vader.AnyTag, buf)
		e.Check(err)
		e.verify(status, buf, lastWord)
		status, err = e.Endpoint.Recv(e.Ctx, vader.AnyTag, buf)
		e.Want(err, ending)
		if status.Peer != e.Peer {
			e.Fatalf("the ending names peer %p, not %p", status.Peer, e.Peer)
		}
	}
}

const crowd = 8

// connectCrowd returns the end's peer and as many more as make a crowd.
func (e *End) connectCrowd() []*vader.Peer {
	peers := []*vader.Peer{e.Peer}
	for len(peers) < crowd {
		peers = append(peers, e.Connect())
	}
	return peers
}

func greetAndCloseEach(e *End) {
	peers := e.connectCrowd()
	e.Parallel(crowd, func(i int) {
		e.Check(peers[i].Send(e.Ctx, 1, make([]byte, []int{small, large}[i%2])))
		e.Check(peers[i].Close())
	})
}

func hearEndings(e *End) {
	e.connectCrowd()
	heard, buf := map[*vader.Peer]int{}, make([]byte, large)
	for range 2 * crowd {
		status, err := e.Endpoint.Recv(e.Ctx, vader.AnyTag, buf)
		heard[status.Peer]++
		switch heard[status.Peer] {
		case 1:
			e.Check(err)
		case 2:
			e.Want(err, io.EOF)
		default:
			e.Fatalf("heard %+v, %v after that peer's ending", status, err)
		}
	}
	if status, err := e.Endpoint.Recv(e.Brief(), vader.AnyTag, buf); status.Peer != nil || err == nil {
		e.Fatalf("heard %+v, %v after every ending", status, err)
	}
}

const flood = 200

func floodOneGreetOther(e *End) {
	other := e.Connect()
	for i := range flood {
		e.send(message{1, i, small})
	}
	e.send(message{2, 0, 0})
	e.Check(other.Send(e.Ctx, 1, make([]byte, small)))
}

func receiveFairly(e *End) {
	other := e.Connect()
	e.expect(2, message{2, 0, 0})
	_, err := other.Recv(e.Ctx, 1, nil)
	e.Want(err, io.ErrShortBuffer)
	for range flood / 2 {
		status, err := e.Endpoint.Recv(e.Ctx, 1, make([]byte, small))
		e.Check(err)
		if status.Peer == other {
			return
		}
	}
	e.Fatalf("one peer was heard %d times while another had a message waiting", flood/2)
}
