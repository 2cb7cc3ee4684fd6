package shmlink

import (
	"fmt"
	"math/bits"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/vaderipc/vader/fbox"
	"github.com/vaderipc/vader/frag"
	"github.com/vaderipc/vader/ring"
	"github.com/vaderipc/vader/transport"
)

const (
	page            = 4096 // of the layout, whatever the kernel's page size
	smallCapacity   = page
	controlCapacity = 8 * page
	maxPoolSize     = 257 << 20
)

// Geometry sizes the memory that one side sends through.
type Geometry struct {
	FboxSize uint32
	MaxFrame uint32
	PoolSize uint32 // of each lane
}

// NewGeometry derives a geometry from the settings.
func NewGeometry(fboxSize, eagerLimit, fragSize, pipelineDepth int) Geometry {
	maxFrame := max(eagerLimit, fragSize)
	pool := max(pipelineDepth*frag.Footprint(fragSize), frag.Footprint(maxFrame))
	return Geometry{FboxSize: uint32(fboxSize), MaxFrame: uint32(maxFrame), PoolSize: uint32((pool + page - 1) &^ (page - 1))}
}

// Check refuses a geometry that no valid settings give.
func (g Geometry) Check() error {
	switch {
	case bits.OnesCount32(g.FboxSize) != 1 || g.FboxSize < smallCapacity || g.FboxSize > ring.MaxCapacity:
		return fmt.Errorf("%w: fastbox of %d bytes", transport.ErrProtocol, g.FboxSize)
	case g.MaxFrame > transport.MaxFrame:
		return fmt.Errorf("%w: frames of %d bytes", transport.ErrProtocol, g.MaxFrame)
	case g.PoolSize%page != 0 || g.PoolSize > maxPoolSize || int(g.PoolSize) < frag.Footprint(int(g.MaxFrame)):
		return fmt.Errorf("%w: fragment pool of %d bytes", transport.ErrProtocol, g.PoolSize)
	}
	return nil
}

// side is the shared layout of one side's words. Those that change often are
// two lines apart, because cores fetch lines in pairs.
type side struct {
	_      structs.HostLayout
	alarm  fbox.Alarm
	closed atomic.Uint32 // set before the socket closes; a death leaves it 0
	_      [120]byte
	lanes  [2]struct {
		read atomic.Uint32 // how far this side has consumed
		_    [124]byte
	}
}

// outflow is the memory that one side sends through.
type outflow struct {
	rings   [2]ring.Area // by lane
	fastbox ring.Area
	pools   [2][]byte
}

// A segment holds the words of the dialer and of the listener, then the
// outflow of each: message ring, control ring, fastbox, and a pool for each lane.
const sidesSize = int(unsafe.Sizeof([2]side{}))

// SegmentSize returns the size of a pair's segment.
func SegmentSize(dialer, listener Geometry) int {
	return sidesSize + dialer.size() + listener.size()
}

func (g Geometry) size() int {
	return ring.Size(smallCapacity) + ring.Size(controlCapacity) + ring.Size(int(g.FboxSize)) + 2*int(g.PoolSize)
}

func layOut(mem []byte, geometries [2]Geometry) (*[2]side, [2]outflow, error) {
	var flows [2]outflow
	if want := SegmentSize(geometries[0], geometries[1]); len(mem) < want {
		return nil, flows, fmt.Errorf("segment has %d bytes, not %d", len(mem), want)
	}
	take := func(n int) []byte {
		part := mem[:n:n]
		mem = mem[n:]
		return part
	}
	sides := (*[2]side)(unsafe.Pointer(&take(sidesSize)[0]))
	for i, g := range geometries {
		flow := &flows[i]
		capacities := [...]int{smallCapacity, controlCapacity, int(g.FboxSize)}
		for j, area := range [...]*ring.Area{&flow.rings[transport.Messages], &flow.rings[transport.Control], &flow.fastbox} {
			var err error
			if *area, err = ring.NewArea(take(ring.Size(capacities[j]))); err != nil {
				return nil, flows, err
			}
		}
		flow.pools = [2][]byte{take(int(g.PoolSize)), take(int(g.PoolSize))}
	}
	return sides, flows, nil
}

// A record's meta value is a frame's kind, its whole length, and whether the
// record refers to a fragment instead of holding the payload.
const (
	lenShift       = 8
	lenMask        = 1<<21 - 1
	inFragment     = 1 << 29
	referenceSize  = 8 // offset and size of a piece in the pool, 32 bits each
	knownMetaFlags = inFragment<<1 - 1
)
