package handshake_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/socklink"
	"github.com/vaderipc/vader/transport"
)

// A standIn is a hook that carries its frames on the socket it is given, and
// fails at the step that it is told to.
type standIn struct {
	name, failAt string
	held         atomic.Int32 // probes, attempts and links that were not freed
}

func (h *standIn) step(name string, takes int32) error {
	if h.failAt == name {
		return errors.New("no " + name)
	}
	h.held.Add(takes)
	return nil
}

func (h *standIn) Name() string                  { return h.name }
func (h *standIn) Probe() error                  { return h.step("probe", 1) }
func (h *standIn) Close() error                  { return h.step("close", -1) }
func (h *standIn) Accepts(transport.Route) error { return h.step("accept", 0) }

func (h *standIn) Prepare(_ context.Context, route transport.Route) (transport.Attempt, error) {
	return &standInLink{hook: h, dialer: route.Dialer}, h.step("prepare", 1)
}

type standInLink struct {
	transport.Link
	hook   *standIn
	dialer bool
}

var standInAddress = map[bool]string{true: "\x00dialer", false: "\xfflistener"}

func (l *standInLink) Address() []byte { return []byte(standInAddress[l.dialer]) }
func (l *standInLink) Abort()          { l.hook.held.Add(-1) }

func (l *standInLink) Connect(_ context.Context, address []byte) (transport.Carrier, error) {
	if string(address) != standInAddress[!l.dialer] {
		return nil, errors.New("the address was changed on its way")
	}
	return l, l.hook.step("connect", 0)
}

func (l *standInLink) Start(socket io.ReadWriteCloser) {
	l.Link = socklink.New([]*socklink.Stream{socklink.NewStream(socket.(net.Conn))}, 0)
}

func (l *standInLink) Close(ctx context.Context) error {
	defer l.Abort()
	if l.Link == nil {
		return nil
	}
	return l.Link.Close(ctx)
}

func hooks(list ...transport.Hook) vader.Config { return vader.Config{Hooks: list} }

func TestTheFirstHookThatConnectsCarries(t *testing.T) {
	_, addr := serve(t, hooks(&standIn{name: "mine"}, &standIn{name: "bad"}, &standIn{name: "good"}), "")
	info := connect(t, hooks(&standIn{name: "good"}, &standIn{name: "bad", failAt: "connect"}), addr, "good").Info()
	if !slices.Equal(info.Hooks, []string{"mine", "bad", "good"}) || info.Fallback != "" {
		t.Errorf("%+v", info)
	}
}

func TestAHookThatFailsAtEitherEndFallsBackAndIsFreed(t *testing.T) {
	for step, text := range map[string]string{"probe": "lacks", "accept": "declines", "prepare": "no prepare", "connect": "no connect"} {
		for failing := range 2 {
			ends := []*standIn{{name: "fast"}, {name: "fast"}}
			ends[failing].failAt = step
			t.Run(step, func(t *testing.T) {
				_, infos := bothEnds(t, hooks(ends[0]), hooks(ends[1]), "", "shm")
				if why := infos[1-failing].Fallback; !strings.Contains(why, text) {
					t.Errorf("the other end says %q", why)
				}
			})
			if a, b := ends[0].held.Load(), ends[1].held.Load(); a != 0 || b != 0 {
				t.Errorf("%s: the hooks still hold %d and %d", step, a, b)
			}
		}
	}
}

func TestARefusalSaysWhichEndWillNotUseADemandedHook(t *testing.T) {
	demanded, leftOut := hooks(&standIn{name: "fast"}), hooks(&standIn{name: "fast"})
	demanded.Transports, leftOut.Transports = "fast", "^fast"
	declining := hooks(&standIn{name: "fast", failAt: "accept"})
	for want, ends := range map[string]struct{ listener, dialer vader.Config }{
		"fast: the listener lacks this hook":             {vader.Config{}, demanded},
		"fast: the listener declines it: no accept":      {declining, demanded},
		"fast: the listener declines it: its Transports": {leftOut, demanded},
		"fast: the dialer lacks this hook":               {demanded, vader.Config{}},
		"fast: the dialer declines it":                   {demanded, declining},
	} {
		_, addr := serve(t, ends.listener, "")
		wantError(t, errorOf(open(t, ends.dialer).Dial(t.Context(), addr)), nil, want)
	}
}

func TestHooksThatCannotServeFailOpen(t *testing.T) {
	demanded := hooks(&standIn{name: "fast", failAt: "probe"})
	demanded.Transports = "fast"
	wantError(t, errorOf(vader.Open(demanded)), nil, "no probe")
	wantError(t, errorOf(vader.Open(hooks(&standIn{name: "tcp"}))), nil, "taken")
	wantError(t, errorOf(vader.Open(hooks(&standIn{name: "a,b"}))), nil, "a-z")
}
