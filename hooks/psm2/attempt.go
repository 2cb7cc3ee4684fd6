package psm2

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/vaderipc/vader/transport"
)

const (
	wireVersion  = 1
	connectLimit = 2 * time.Second // the library's least, during which no other link moves
)

// An address is what one end of a link tells the other, in little-endian.
type address struct {
	Version     uint64
	ID          uint64
	Incarnation uint64
	Tag         uint64 // on which it receives pieces
}

// An attempt holds nothing until it connects.
type attempt struct {
	endpoint *endpoint
	local    address
	sameHost bool
}

func newAttempt(e *endpoint, route transport.Route) *attempt {
	return &attempt{e, address{wireVersion, e.id, e.incarnation, randomWord() &^ creditBit}, route.SameHost}
}

func (a *attempt) Address() []byte {
	text, _ := binary.Append(nil, binary.LittleEndian, a.local) // cannot fail for a fixed size
	return text
}

func (a *attempt) Abort() {}

func (a *attempt) Connect(ctx context.Context, text []byte) (transport.Carrier, error) {
	var remote address
	if n, err := binary.Decode(text, binary.LittleEndian, &remote); err != nil || n != len(text) ||
		remote.Version != wireVersion || remote.ID == 0 || remote.Tag&creditBit != 0 {
		return nil, fmt.Errorf("the peer's PSM2 address is not of version %d", wireVersion)
	}
	type outcome struct {
		link *link
		err  error
	}
	done := make(chan outcome)
	go func() { // the library's connect cannot be interrupted
		l, err := a.connect(remote)
		select {
		case done <- outcome{l, err}:
		case <-ctx.Done():
			if err == nil {
				_ = l.Close(ctx) // it has carried nothing
			}
		}
	}()
	select {
	case o := <-done:
		if o.err != nil {
			return nil, o.err
		}
		return o.link, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *attempt) connect(remote address) (*link, error) {
	p, err := a.endpoint.connect(remote, a.sameHost, connectLimit)
	if err != nil {
		return nil, err
	}
	return newLink(a.endpoint, p, a.local.Tag, remote.Tag)
}
