package vader

import (
	"fmt"
	"time"

	"github.com/vaderipc/vader/single_copy"
)

// A Key names a region. It is random, and any peer that is told it may attach
// the region: send key[:] in a message, and receive into another.
type Key [16]byte

// Access says what peers may do to a region. Its owner may always write.
type Access uint8

// The kinds of access.
const (
	ReadOnly  Access = iota // Get
	ReadWrite               // also Put and the atomics
)

func (a Access) check() error {
	if a > ReadWrite {
		return fmt.Errorf("%w: access %d is neither ReadOnly nor ReadWrite", ErrAccess, a)
	}
	return nil
}

// A Region is memory that peers reach through a [Window], while this program
// makes no call. It lasts until its own Close.
type Region struct {
	region       *single_copy.Region
	closeTimeout time.Duration
}

// Alloc makes a zeroed, aligned region that peers on this host map, which is
// the fastest way to share and needs no privilege. It holds one file
// descriptor, and its pages cost nothing until they are touched.
func (e *Endpoint) Alloc(size int, access Access) (*Region, error) {
	if err := access.check(); err != nil {
		return nil, err
	}
	return e.newRegion(e.regions.Alloc(size, access == ReadWrite))
}

// Register makes a region of any memory. Memory from outside the Go heap must
// stay mapped until the region's Close returns nil.
func (e *Endpoint) Register(mem []byte, access Access) (*Region, error) {
	if err := access.check(); err != nil {
		return nil, err
	}
	return e.newRegion(e.regions.Register(mem, access == ReadWrite))
}

func (e *Endpoint) newRegion(region *single_copy.Region, err error) (*Region, error) {
	if err != nil {
		return nil, err
	}
	return &Region{region, e.cfg.CloseTimeout}, nil
}

// Key returns the region's name. One key serves any number of peers.
func (r *Region) Key() Key { return r.region.Key() }

// Bytes returns the region's memory, or nil after Close. Memory from Alloc is
// valid until then, whatever becomes of the peers and the endpoint.
func (r *Region) Bytes() []byte { return r.region.Bytes() }

// Close revokes the key, and frees memory that came from Alloc. Once it returns
// nil, no put or atomic changes the memory.
//
// If a peer stays stopped in mid-write for Config.CloseTimeout, the error wraps
// [os.ErrDeadlineExceeded], the memory is kept, and Close may be called again.
func (r *Region) Close() error { return r.region.Close(r.closeTimeout) }
