package single_copy

import (
	"errors"
	"fmt"
	"net"

	"github.com/vaderipc/vader/internal/remote"
	"github.com/vaderipc/vader/transport"
)

// Errors of operations on a [Window].
var (
	ErrRange   = errors.New("vader: out of range")
	ErrAccess  = errors.New("vader: access denied")
	ErrRevoked = errors.New("vader: key unknown or revoked")
)

var (
	errReadOnly     = fmt.Errorf("%w: the region is read-only", ErrAccess)
	errBadMemory    = fmt.Errorf("%w: the owner's memory is unmapped or protected", ErrAccess)
	errMisaligned   = fmt.Errorf("%w: an atomic needs a word aligned to 8 bytes", ErrRange)
	errWindowClosed = fmt.Errorf("vader: window closed: %w", net.ErrClosed)
	errClosed       = fmt.Errorf("vader: endpoint closed: %w", net.ErrClosed)
)

// The owner's refusals.
const (
	statusRevoked remote.Status = iota + 1
	statusRange
	statusMisaligned
	statusReadOnly
	statusBadMemory
	statusUnsupported
)

// verdict turns the outcome of a request into one error.
func verdict(status remote.Status, err error) error {
	if err != nil {
		return err
	}
	switch status {
	case remote.OK:
		return nil
	case statusRevoked:
		return ErrRevoked
	case statusRange:
		return ErrRange
	case statusMisaligned:
		return errMisaligned
	case statusReadOnly:
		return errReadOnly
	case statusBadMemory:
		return errBadMemory
	case statusUnsupported:
		return fmt.Errorf("vader: the owner refused the request: %w", errors.ErrUnsupported)
	}
	return fmt.Errorf("%w: unknown status %d", transport.ErrProtocol, status)
}
