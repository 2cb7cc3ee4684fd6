// Package single_copy holds an endpoint's regions and the ways in which peers
// reach them. Best first, those are:
//
//   - mapped: the region is a memory file that the peer maps
//   - xpmem: the XPMEM kernel module maps any memory of the owner's
//   - cma: the kernel copies, with process_vm_readv and process_vm_writev
//   - emulated: the owner's library copies, over the connection
//
// A [Registry] owns the regions. Each connection has a [Peer], which serves the
// other side's requests and opens a [Window] on the other side's regions.
//
// It is a building block and may change between releases.
package single_copy

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/vaderipc/vader/shm"
	"github.com/vaderipc/vader/xpmem"
)

// A Mechanism is a way to reach another process's memory.
type Mechanism uint8

// The mechanisms, best first.
const (
	Mapped Mechanism = iota
	XPMEM
	CMA
	Emulated
	NumMechanisms
)

var names = [NumMechanisms]string{"mapped", "xpmem", "cma", "emulated"}

// Names returns the mechanisms' names, best first.
func Names() []string { return slices.Clone(names[:]) }

// String returns the name by which the mechanism is selected.
func (m Mechanism) String() string {
	if m >= NumMechanisms {
		return "none"
	}
	return names[m]
}

// mechanisms is a set of them.
type mechanisms uint8

func (s mechanisms) has(m Mechanism) bool { return s&(1<<m) != 0 }
func (s *mechanisms) add(m Mechanism)     { *s |= 1 << m }

// A Selection says which mechanisms the user wants, by name.
type Selection interface {
	Allows(name string) bool
	// Names reports whether the mechanism was demanded.
	Names(name string) bool
}

var errNoDriver = errors.New("the xpmem kernel module is not loaded (there is no /dev/xpmem)")

// Probe tries a mechanism on this process's own memory. An error gives the
// reason and the cure. Between two processes more can stand in the way, which
// [Peer.Report] tells.
func Probe(m Mechanism) error {
	switch m {
	case Mapped:
		segment, file, err := shm.Create("vader-probe", 1, shm.ReadOnly)
		if err != nil {
			return err
		}
		return errors.Join(segment.Close(), file.Close())
	case XPMEM:
		id, err := beaconSegment()
		if err != nil {
			return err
		}
		own := ownIdentity()
		own.Segment = id
		return probeXPMEM(&own)
	case CMA:
		own := ownIdentity()
		return (&process{pid: os.Getpid(), identity: own}).probe()
	case Emulated:
		return nil
	}
	return fmt.Errorf("mechanism %d is unknown", m)
}

// checkDriver says why this process cannot use XPMEM, if it cannot.
func checkDriver() error {
	_, err := xpmem.Version()
	switch {
	case errors.Is(err, os.ErrNotExist):
		return errNoDriver
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w (give the device mode 0666, as the module's udev rule does)", err)
	}
	return err
}
