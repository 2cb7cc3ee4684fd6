package single_copy

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync"
	"unsafe"

	"github.com/vaderipc/vader/xpmem"
)

// A Card tells a peer how to confirm that it reaches this process's memory. It
// holds an address, so only the same user on the same host is given it; the
// zero Card offers nothing.
type Card [64]byte

// identity is what a Card holds, little-endian.
type identity struct {
	Cookie  cookie
	Beacon  uint64 // the beacon's address
	Segment int64  // the beacon's XPMEM segment
	Offers  mechanisms
}

type cookie [16]byte

// A beacon is a page, at a random address, by which a process is told from a
// stranger that has been given its id. Readers compare the cookie at its start.
// Writers write to its scratch byte first, and fail if nothing is mapped there.
const scratchOffset = 64

// beaconPage lasts as long as the process. It is nil if it cannot be mapped.
var beaconPage = sync.OnceValue(func() []byte {
	page := mapRandomPage()
	if page != nil {
		_, _ = rand.Read(page[:len(cookie{})]) // never fails
	}
	return page
})

var errNoBeacon = errors.New("it needs Linux, and a page to spare")

var beaconSegment = sync.OnceValues(func() (int64, error) {
	if err := checkDriver(); err != nil {
		return 0, err
	}
	if beaconPage() == nil {
		return 0, errNoBeacon
	}
	segment, err := xpmem.Export(beaconPage())
	if err != nil {
		return 0, err
	}
	return segment.Handle().ID, nil
})

func ownIdentity() identity {
	page := beaconPage()
	if page == nil {
		return identity{}
	}
	return identity{Cookie: cookie(page), Beacon: addressOf(page)}
}

func addressOf(mem []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mem))))
}

// newCard offers those of the allowed mechanisms that this process can serve.
func newCard(allowed mechanisms) Card {
	own := ownIdentity()
	own.Offers.add(Emulated) // so that the card is never zero
	if allowed.has(Mapped) {
		own.Offers.add(Mapped)
	}
	if allowed.has(XPMEM) {
		var err error
		if own.Segment, err = beaconSegment(); err == nil {
			own.Offers.add(XPMEM)
		}
	}
	if allowed.has(CMA) && own.Beacon != 0 {
		own.Offers.add(CMA)
	}
	var card Card
	_, _ = binary.Encode(card[:], binary.LittleEndian, &own) // it fits
	return card
}

func (c *Card) identity() (id identity) {
	_, _ = binary.Decode(c[:], binary.LittleEndian, &id) // it fits
	return id
}
