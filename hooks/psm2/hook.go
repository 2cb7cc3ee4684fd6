// Package psm2 carries vader's frames over Omni-Path, through the PSM2 library.
//
//	endpoint, err := vader.Open(vader.Config{Hooks: []transport.Hook{psm2.New(psm2.Config{})}})
//
// A connection starts as an authenticated socket, and moves to PSM2 if both
// ends have the hardware and are on different hosts, or if both name "psm2" in
// Config.Transports. PSM2 traffic is not encrypted, so an encrypted connection
// moves only if the hook is named.
//
// The library is loaded when it is first needed, with no cgo. The package has
// been tested on the real library's shared-memory device, and not yet on a card.
package psm2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"runtime"

	"github.com/vaderipc/vader/hooks/internal/dl"
	"github.com/vaderipc/vader/transport"
)

// Name is the hook's name in Config.Transports and PeerInfo.Transport.
const Name = "psm2"

// ErrNoHardware means that this host has no Omni-Path card.
var ErrNoHardware = errors.New("no Omni-Path card (/sys/class/infiniband/hfi1_*)")

// Config sets up a Hook. The zero Config suits most programs.
type Config struct {
	// Library is the library's name or path. Empty means libpsm2.so.2.
	Library string
}

// A Hook is a [transport.Hook] for vader.Config.Hooks. All hooks in a process
// share one PSM2 endpoint, which closes with the last vader endpoint.
type Hook struct {
	library *library
	sysfs   fs.FS
}

// New returns a hook. It loads nothing.
func New(cfg Config) *Hook {
	return &Hook{library: libraryAt(cmp.Or(cfg.Library, "libpsm2.so.2")), sysfs: os.DirFS("/sys")}
}

// Name returns [Name].
func (h *Hook) Name() string { return Name }

// Check returns nil if the hook would be chosen for a peer on another host, or
// why not. Where there is a card, it starts the library and opens the card.
func (h *Hook) Check(ctx context.Context) error {
	if err := h.Probe(); err != nil {
		return err
	}
	route := transport.Route{Logger: slog.Default()}
	err := h.Accepts(route)
	if err == nil {
		_, err = h.Prepare(ctx, route)
	}
	return errors.Join(err, h.Close())
}

func checkPlatform() error {
	if !dl.Supported || runtime.GOARCH != "amd64" {
		return fmt.Errorf("%w: needs Linux on amd64, without the nodlopen build tag", errors.ErrUnsupported)
	}
	return nil
}

func (h *Hook) hasCard() bool { return h.sysfsHas("class/infiniband/hfi1_*") }

func (h *Hook) sysfsHas(pattern string) bool {
	matches, err := fs.Glob(h.sysfs, pattern)
	return err == nil && len(matches) > 0
}

// Probe implements [transport.Hook], for the endpoint that is opening.
func (h *Hook) Probe() error {
	if err := checkPlatform(); err != nil {
		return err
	}
	h.library.hold()
	return nil
}

// Close undoes one Probe. Each vader endpoint calls it as it closes.
func (h *Hook) Close() error { return h.library.release() }

// Accepts implements [transport.Hook].
func (h *Hook) Accepts(route transport.Route) error {
	switch {
	case route.Named:
		return nil
	case !h.hasCard():
		return ErrNoHardware
	case route.SameHost:
		return errors.New("the peer is on this host")
	case route.Encrypted:
		return errors.New("the connection is encrypted and PSM2 is not: name psm2 in Transports to accept that")
	}
	return nil
}

// Prepare implements [transport.Hook]. The first call loads the library and
// opens the process's PSM2 endpoint.
func (h *Hook) Prepare(_ context.Context, route transport.Route) (transport.Attempt, error) {
	e, err := h.library.open(host{card: h.hasCard(), nvidia: h.sysfsHas("module/nvidia")}, route.Logger)
	if err != nil {
		return nil, err
	}
	return newAttempt(e, route), nil
}
