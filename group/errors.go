package group

import (
	"errors"
	"fmt"
	"net"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/printable"
)

// ErrMismatch means that ranks disagree: on who has a rank, on the group's
// size, or on the arguments of a collective.
var ErrMismatch = errors.New("ranks disagree")

var (
	errClosed     = fmt.Errorf("group: %w", net.ErrClosed)
	errLeft       = errors.New("has closed its group")
	errConcurrent = errors.New("group: another collective is in progress on this rank")
)

// A RankError names the rank at fault. Err wraps [vader.ErrPeerLost] if that
// rank died and [ErrMismatch] if it disagrees with another.
type RankError struct {
	Rank int
	Err  error
}

// Error gives the rank and the cause.
func (e *RankError) Error() string { return fmt.Sprintf("group: rank %d: %v", e.Rank, e.Err) }

// Unwrap returns Err.
func (e *RankError) Unwrap() error { return e.Err }

func mismatch(rank int, format string, args ...any) *RankError {
	return &RankError{rank, fmt.Errorf("%w: %s", ErrMismatch, fmt.Sprintf(format, args...))}
}

// A fault is a RankError as one rank tells it to another.
type fault struct {
	Rank           int
	Text           string
	Lost, Mismatch bool
}

func newFault(e *RankError) *fault {
	return &fault{e.Rank, e.Err.Error(), errors.Is(e, vader.ErrPeerLost), errors.Is(e, ErrMismatch)}
}

func (f *fault) rankError() *RankError { return &RankError{f.Rank, f} }

func (f *fault) Error() string { return printable.Text(f.Text) }

func (f *fault) Is(target error) bool {
	return f.Lost && errors.Is(target, vader.ErrPeerLost) || f.Mismatch && errors.Is(target, ErrMismatch)
}
